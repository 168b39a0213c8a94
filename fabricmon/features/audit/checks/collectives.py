"""Check the bandwidth in benchmark logs."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fabricmon.fabric import words
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.spelling import LooseFinder
from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.checks.base import (
    AuditCheck,
    Outcome,
    Pattern,
    Positive,
    rounded,
    too_little,
)
from fabricmon.features.audit.line_rate import (
    may_be_tree,
    nics_at_work,
    usual_nics,
    why_no_line_rate,
    why_too_fast,
)
from fabricmon.features.audit.report import AuditTable, Cell, Chart
from fabricmon.features.audit.subject import Subject
from fabricmon.model.settings import Settings, Share, type_name
from fabricmon.util.quantities import parse_size, size_text
from fabricmon.util.selector import Selector
from fabricmon.util.text import counted

MIN_SAMPLES = 3  # runs for a tail, or hosts for a median
SIZE_TOLERANCE = 0.97  # tests round a size down to a multiple of the ranks
MAX_LINES = 6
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


@dataclass
class ResultSet:
    """Every result of one test on one set of hosts."""

    first: BenchmarkRun
    place: Place | None
    where: str
    line_rate: float | None  # the bus bandwidth, in bytes a second, that fills the NICs
    no_line_rate: str | None = None  # why, if its results prove nothing of the fabric
    nics_per_host: int | None = None
    runs: list[BenchmarkRun] = field(default_factory=list)
    rates: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))  # by size

    @cached_property
    def kind(self) -> str:
        """Names the test and its size. Result sets of one kind should give the same figures."""
        run = self.first
        if run.is_perftest:
            marks = {
                "both ways": run.both_ways,
                "dual port": run.dual_port,
                "loopback": run.loopback,
            }
            name = "perftest" if run.test == "ib_test" else run.test
            return " ".join([name, *(mark for mark, is_so in marks.items() if is_so)])
        parts = [run.test or "collective"]
        if run.lists_all_ranks:
            parts.append(f"{counted(len(run.ranks), 'rank')} on {counted(len(run.hosts), 'host')}")
        if (groups := len({group for group, _ in run.ranks})) > 1:
            parts.append(f"in {groups} groups")
        return ", ".join(parts + ["over TCP"] * run.over_tcp)

    def median(self, size: int) -> float:
        return statistics.median(self.rates[size])


def _judge(runs: list[BenchmarkRun], subjects: list[Subject], limits: Collectives) -> Outcome:
    if not runs:
        return too_little(
            "No benchmark log was given", "Add nccl-tests, rccl-tests or perftest logs"
        )
    outcome, finders = Outcome(), [(each, LooseFinder(each.fabric.ports)) for each in subjects]
    by_key: dict[tuple[str, str], ResultSet] = {}
    for at, run in enumerate(runs):
        if not (at and _repeats(run, runs[at - 1])):
            new = _series(run, finders, limits)
            series = by_key.setdefault((new.kind, " ".join(run.hosts) or new.where), new)
        _judge_run(run, series, outcome)
        _record(run, series)
    kinds: dict[str, list[ResultSet]] = defaultdict(list)
    unjudged: dict[str, list[str]] = defaultdict(list)
    for series in (series for series in by_key.values() if series.rates):
        kinds[series.kind].append(series)
        _check_line_rate(series)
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
    if any(each.line_rate and each.rates and may_be_tree(each.first) for each in by_key.values()):
        outcome.notes.append(
            "An all_reduce on two hosts is held to the line rate of a ring. Without NCCL_ALGO=Ring "
            "it may use a tree, which reaches that with slower NICs."
        )
    rows = [row for series in by_key.values() for row in _rows(series)]
    columns = ["Log", "Test", "Where", "Bytes", "Result", "In place", "Unit", "Share of line rate"]
    rows.sort(key=lambda row: -int(row[3] or 0))
    outcome.tables.append(AuditTable(title="Results", columns=columns, rows=rows))
    outcome.summary = _describe(kinds, outcome) or counted(len(runs), "run")
    return outcome


def _repeats(run: BenchmarkRun, before: BenchmarkRun) -> bool:
    """Return whether a burn-in ran the same test again, which spares going through its ranks."""
    setups = {(each.test, each.over_tcp, each.nvlink_only) for each in (run, before)}
    return run.ranks is before.ranks and len(setups) == 1


def _series(
    run: BenchmarkRun, finders: list[tuple[Subject, LooseFinder]], limits: Collectives
) -> ResultSet:
    hosts = run.hosts
    if run.is_perftest:  # it does not print its host, but its file is often named for it
        names = re.findall(r"[A-Za-z][A-Za-z0-9-]*\d", run.source)
        found = (finder.device(name) for name in names for _, finder in finders)
        named = run.host or next((d.name for d in found if d and d.kind == "host"), None)
        hosts = [named] if named else []
    nic_bps, nics = usual_nics(hosts, finders)
    nic_bps = (limits.line_rate_gbps or 0) * 1e9 or nic_bps
    nics = limits.nics_per_host or nics
    reason, line_rate = why_no_line_rate(run), None
    if nic_bps and not reason:
        line_rate = nic_bps / 8 * nics_at_work(run, nics)
    where = words.some(hosts) or run.source
    place = Place(hosts[0], run.adapter) if len(hosts) == 1 else None
    return ResultSet(run, place, f"{where} {run.adapter or ''}".strip(), line_rate, reason, nics)


def _record(run: BenchmarkRun, series: ResultSet) -> None:
    series.runs.append(run)
    for point in run.points:
        if (rate := run.bytes_per_second(point)) is not None and point.size:
            series.rates[point.size].append(rate)


def _check_line_rate(series: ResultSet) -> None:
    """Drop the line rate of results that are too fast to have been limited by it."""
    if series.line_rate:
        share = max(map(series.median, series.rates)) / series.line_rate
        if reason := why_too_fast(series.first, share):
            series.line_rate, series.no_line_rate = None, reason


def _rows(series: ResultSet) -> Iterator[list[Cell]]:
    for run in series.runs:
        for point in run.points:
            rate, line_rate = run.bytes_per_second(point), series.line_rate
            share = rounded(rate / line_rate) if rate is not None and line_rate else None
            facts = (point.size, point.value, point.in_place, run.unit, share)
            yield [run.source, run.test or "collective", series.where, *facts]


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
            expected=f"at least {_rate(least, series)}",
            actual=_rate(series.median(size), series),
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


def _rate(rate: float, series: ResultSet) -> str:
    text = words.speed(8 * rate) if series.first.is_perftest else f"{rate / 1e9:.2f} GB/s"
    return text + (f", {rate / series.line_rate:.0%} of line rate" if series.line_rate else "")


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
            expected=f"at least {_rate(limits.tail * median, series)}",
            actual=_rate(min(rates), series),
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
            expected=f"at least {_rate(limits.consistency * median, series)}",
            actual=_rate(series.median(size), series),
            fix=_stated_cause(series) or _suspect(series, slow_rails, cleared),
        )


def _suspect(series: ResultSet, slow_rails: set[str], cleared: set[str]) -> str:
    if (adapter := series.first.adapter) in slow_rails:
        return f"{adapter} is slow on every host: look at that rail's leaves and PCIe slots."
    left = [host for host in series.first.hosts if host not in cleared]
    return f"Check the links, PCIe and GPUs of {words.some(left, most=8) or series.where}."


def _describe(kinds: dict[str, list[ResultSet]], outcome: Outcome) -> str:
    parts = []
    curves: dict[str, dict[int, float]] = {}
    for kind, alike in kinds.items():
        sizes = sorted({size for series in alike for size in series.rates})
        curve = curves[kind] = {
            size: statistics.median(each.median(size) for each in alike if size in each.rates)
            for size in sizes
        }
        parts.append(f"{kind}: {_rate(curve[sizes[-1]], alike[0])}")
        if alike[0].first.unit in ("MB/s", "MiB/s"):  # so that it can be found in the log
            parts[-1] += f" ({curve[sizes[-1]] / 2**20:.2f} {alike[0].first.unit})"
        for size in sizes[:-8:-3]:
            name, value = f"{kind} at {size_text(size)}", round(curve[size] / 1e9, 2)
            outcome.figure(name, value, "GB/s", better="higher")
            if line_rate := alike[0].line_rate:
                share = rounded(100 * curve[size] / line_rate)
                outcome.figure(f"{name}, of line rate", share, "%", better="higher")
    if curves:
        outcome.charts.append(_chart(dict(list(curves.items())[:MAX_LINES])))
    return "; ".join(parts[:4]) + f"; and {len(parts) - 4} more" * (len(parts) > 4)


def _chart(curves: dict[str, dict[int, float]]) -> Chart:
    """Chart the bandwidth by message size, rounded to the nearest power of two."""
    by_power = {
        kind: {round(np.log2(size)): round(rate / 1e9, 2) for size, rate in curve.items()}
        for kind, curve in curves.items()
    }
    known = [power for curve in by_power.values() for power in curve]
    powers = range(min(known), max(known) + 1)
    return Chart(
        kind="lines",
        title="Bus bandwidth by message size",
        unit="GB/s",
        labels=[size_text(2**power) for power in powers],
        series={kind: [curve.get(power) for power in powers] for kind, curve in by_power.items()},
    )
