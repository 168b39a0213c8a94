"""Check the bandwidth in benchmark logs."""

import statistics
from collections import Counter, defaultdict
from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from fabricmon.fabric import words
from fabricmon.fabric.names import Place
from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.checks.base import (
    AuditCheck,
    Outcome,
    Pattern,
    Positive,
    rounded,
    too_little,
)
from fabricmon.features.audit.checks.collectives_summary import results_table, summarise
from fabricmon.features.audit.line_rate import (
    may_be_tree,
)
from fabricmon.features.audit.result_sets import ResultSet, group_runs
from fabricmon.features.audit.subject import Subject
from fabricmon.model.settings import Settings, Share, type_name
from fabricmon.util.quantities import parse_size, size_text
from fabricmon.util.selector import Selector
from fabricmon.util.text import counted

MIN_SAMPLES = 3  # runs for a tail, or hosts for a median
SIZE_TOLERANCE = 0.97  # tests round a size down to a multiple of the ranks
_TUNE = (
    "Clear the other checks' findings first. Then check GPUDirect RDMA, NCCL_IB_HCA and the "
    "ranks' CPU affinity, and halve the set of hosts to find a slow one."
)
_TUNE_PERFTEST = (
    "Clear the other checks' findings first. Then run it on the NIC's NUMA node, with several "
    "queue pairs (`-q 4`) and an MTU of 4096, and try another peer to find the slow end."
)
_RUN_AGAIN = "Run it again with NCCL_DEBUG=INFO, and read the kernel's log on its hosts."


Size = Annotated[
    int,
    Field(ge=1),
    BeforeValidator(parse_size, json_schema_input_type=int | str),
    type_name("size"),
]


class BandwidthTarget(Settings):
    test: Pattern = "*"
    """The tests that it is for, such as `all_reduce` or `ib_*`."""
    size: Size
    """The message size, as `1GiB`. A log without it is judged at its next larger size."""
    share: Positive | None = None
    """The least share of line rate."""
    gbytes_per_second: Positive | None = None
    """The least bus bandwidth, in GB/s."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> "BandwidthTarget":
        if self.share is None and self.gbytes_per_second is None:
            raise ValueError("give share or gbytes_per_second")
        return self


def _default_targets() -> list[BandwidthTarget]:
    rings = {2**27: 0.2, 2**30: 0.5, 2**33: 0.8}
    shares = dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter"), rings)
    shares |= {"alltoall": {2**30: 0.4, 2**33: 0.6}, "ib_*": {2**16: 0.8, 2**20: 0.9}}
    return [
        BandwidthTarget(test=test, size=size, share=share)
        for test, by_size in shares.items()
        for size, share in by_size.items()
    ]


class Collectives(AuditCheck):
    """Fails a failed run, a result below its target, a slow repeat, and a slower host or rail."""

    line_rate_gbps: Positive | None = None
    """The speed of one NIC, where the audit has no fabric to take it from."""
    nics_per_host: Annotated[int, Field(ge=1)] | None = None
    """Compute NICs in a host. With no fabric to take it from, it is one for each rank."""
    targets: Annotated[list[BandwidthTarget], Field(max_length=200)] = Field(
        default_factory=_default_targets
    )
    """What each test must reach. A list here replaces the default one."""
    tail: Share = 0.9
    """The share of the median that the slowest of repeated runs must reach."""
    consistency: Share = 0.9
    """The share of the median that each host and rail must reach."""

    def run_all(self, subjects: list[Subject], runs: list[BenchmarkRun]) -> dict[str, Outcome]:
        return {"": _judge(runs, subjects, self)}  # a log belongs to no one fabric


def _judge(runs: list[BenchmarkRun], subjects: list[Subject], limits: Collectives) -> Outcome:
    if not runs:
        return too_little(
            "No benchmark log was given", "Add nccl-tests, rccl-tests or perftest logs"
        )
    outcome, result_sets = (
        Outcome(),
        group_runs(runs, subjects, limits.line_rate_gbps, limits.nics_per_host),
    )
    for series in result_sets:
        for run in series.runs:
            _judge_run(run, series, outcome)
    kinds: dict[str, list[ResultSet]] = defaultdict(list)
    unjudged: dict[str, list[str]] = defaultdict(list)
    for series in (series for series in result_sets if series.rates):
        kinds[series.kind].append(series)
        if reason := _judge_targets(series, limits, outcome):
            unjudged[reason].append(f"{series.kind}: {series.where}")
        _judge_tail(series, limits, outcome)
    for alike in kinds.values():
        _judge_consistency(alike, limits, outcome)
    for reason, names in unjudged.items():
        outcome.cannot_judge(reason, names)
    _report_gaps(runs, outcome)
    if not (kinds or outcome.findings or outcome.unjudged):
        outcome.cannot_judge("No log gives a bandwidth")
    if any(each.line_rate and each.rates and may_be_tree(each.first) for each in result_sets):
        outcome.notes.append(
            "An all_reduce on two hosts is held to the line rate of a ring. Without NCCL_ALGO=Ring "
            "it may use a tree, which reaches that with slower NICs."
        )
    outcome.tables.append(results_table(result_sets))
    outcome.summary = summarise(kinds, outcome) or counted(len(runs), "run")
    return outcome


def _judge_run(run: BenchmarkRun, series: ResultSet, outcome: Outcome) -> None:
    name = series.kind + (f" on {run.adapter}" if run.adapter else "")
    if failure := run.failure:
        where = f", on {failure.host} {failure.nic or ''}".rstrip() if failure.host else ""
        outcome.add(
            "fail",
            Place(failure.host, failure.nic) if failure.host else series.place,
            f"{name} failed at line {failure.line} of {run.source}{where}. "
            f"{failure.meaning}".strip(),
            expected="a clean run",
            actual=failure.text,
            fix=failure.next_step or _RUN_AGAIN,
        )
    if run.wrong:
        outcome.add(
            "fail",
            series.place,
            f"{name} in {run.source} gave wrong values",
            expected="a clean run",
            actual=counted(run.wrong, "wrong value"),
            fix=_RUN_AGAIN,
        )


def _report_gaps(runs: list[BenchmarkRun], outcome: Outcome) -> None:
    """Keep the check from passing while a run or a row is not accounted for."""
    cut = [
        run for run in runs if not (run.failure or (run.finished and (run.points or run.unread)))
    ]
    outcome.cannot_judge(
        "Runs that end early, or hung",
        [f"{run.source}, line {run.line} {run.adapter or ''}".strip() for run in cut],
    )
    outcome.cannot_judge(
        "Rows that could not be read",
        [f"{run.source}, line {line}" for run in runs if not run.failure for line in run.unread],
    )
    gaps: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        for gap in run.gaps:
            gaps[gap.reason].append(f"{run.source}, line {gap.line}: {gap.text}".rstrip(": "))
    for reason, places in gaps.items():
        outcome.cannot_judge(reason, places)


def _judge_targets(series: ResultSet, limits: Collectives, outcome: Outcome) -> str | None:
    """Return why no target could be judged, if none could."""
    targets = [each for each in limits.targets if Selector(each.test).matches(series.first.test)]
    wanted: dict[int, float] = {}
    reached = False
    for target in targets:
        size = min(
            (size for size in series.rates if size >= SIZE_TOLERANCE * target.size), default=None
        )
        reached |= size is not None
        if size and (least := _least(target, series)):
            wanted[size] = max(least, wanted.get(size, 0))
    missed = {size: least for size, least in wanted.items() if series.median(size) < least}
    for size, least in sorted(missed.items()):
        outcome.add(
            "fail",
            series.place,
            f"{series.kind} is below its target at {size_text(size)}: {series.where}",
            expected=f"at least {series.rate_text(least)}",
            actual=series.rate_text(series.median(size)),
            fix=_stated_cause(series) or (_TUNE_PERFTEST if series.first.is_perftest else _TUNE),
        )
    if series.first.over_tcp and not (missed or series.no_line_rate):
        return f"Runs that do not test RDMA. {_stated_cause(series)}"
    if wanted:
        return None
    if series.no_line_rate:
        return series.no_line_rate
    if not targets:
        return "Tests with no target; add one, or put the test's name in its file's name"
    if not reached:
        return "Runs that stop below the smallest size with a target"
    return "Runs whose line rate is not known; state `collectives.line_rate_gbps`"


def _stated_cause(series: ResultSet) -> str | None:
    """Return the advice for slow results whose log says why they are slow."""
    cause = next((run.slowed_by for run in series.runs if run.slowed_by), None)
    if cause is None:
        return _too_few_nics(series)
    verdict = " The fabric is not at fault." if cause.certain else ""
    return f"{cause.summary}{verdict} {cause.next_step} Seen on {words.some(cause.hosts)}."


def _too_few_nics(series: ResultSet) -> str | None:
    """Return the advice for a run whose log lists fewer NICs than its line rate counts."""
    run = series.first
    if not (run.fewest_nics and run.ranks and series.nics_per_host):
        return None
    used, host = run.fewest_nics
    if used >= min(series.nics_per_host, len(run.ranks) // len(run.hosts)):
        return None
    return (
        f"NCCL lists {counted(used, 'NIC')} on {host}, out of {series.nics_per_host}. "
        "Check NCCL_IB_HCA, and that the other NICs are active."
    )


def _least(target: BandwidthTarget, series: ResultSet) -> float:
    of_line = (target.share or 0) * (series.line_rate or 0)
    return max(of_line, (target.gbytes_per_second or 0) * 1e9)


def _judge_tail(series: ResultSet, limits: Collectives, outcome: Outcome) -> None:
    """Fail slow runs among repeated ones. A job goes at their pace, which a mean hides."""
    repeated = [size for size, rates in series.rates.items() if len(rates) >= MIN_SAMPLES]
    # Old versions repeat the smallest sizes within one run, where only latency shows.
    size = max(repeated, default=0)
    if size < max(series.rates) / 2 or not series.median(size):
        return
    rates, median = series.rates[size], series.median(size)
    slow = [rate for rate in rates if rate < limits.tail * median]
    name = f"{series.kind}: slowest run against the median"
    value = rounded(100 * min(rates) / median)
    same = next((figure for figure in outcome.figures if figure.name == name), None)
    if same:
        same.value = min(same.value, value)
    else:
        outcome.figure(name, value, "%", better="higher")
    if slow:
        outcome.add(
            "fail",
            series.place,
            f"{series.kind} is slow in {len(slow)} of {len(rates)} runs at {size_text(size)}: "
            f"{series.where}",
            expected=f"at least {series.rate_text(limits.tail * median)}",
            actual=series.rate_text(min(rates)),
            fix="Look for drops, pauses and uneven paths at the time of the slow runs.",
        )


def _judge_consistency(alike: list[ResultSet], limits: Collectives, outcome: Outcome) -> None:
    sizes = Counter(size for series in alike for size in series.rates)
    size = max((size for size, count in sizes.items() if count >= MIN_SAMPLES), default=None)
    if size is None:
        return
    measured = [series for series in alike if size in series.rates]
    median = statistics.median(series.median(size) for series in measured)
    slow = [series for series in measured if series.median(size) < limits.consistency * median]
    sound = [series for series in measured if series.median(size) >= limits.consistency * median]
    cleared = {host for series in sound for host in series.first.hosts}
    slow_on = Counter(series.first.adapter for series in slow if series.first.adapter)
    slow_rails = {name for name, count in slow_on.items() if count > 1}
    slow_rails -= {series.first.adapter for series in sound}
    for series in slow:
        outcome.add(
            "fail",
            series.place,
            f"{series.kind} is slower on {series.where} than elsewhere, at {size_text(size)}",
            expected=f"at least {series.rate_text(limits.consistency * median)}",
            actual=series.rate_text(series.median(size)),
            fix=_stated_cause(series) or _suspect(series, slow_rails, cleared),
        )


def _suspect(series: ResultSet, slow_rails: set[str], cleared: set[str]) -> str:
    if (adapter := series.first.adapter) in slow_rails:
        return f"{adapter} is slow on every host: look at that rail's leaves and PCIe slots."
    left = [host for host in series.first.hosts if host not in cleared]
    return f"Check the links, PCIe and GPUs of {words.some(left, most=8) or series.where}."
