"""Group benchmark runs by test and hosts, and give each group its line rate."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from fabricmon.fabric import words
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.spelling import LooseFinder
from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.line_rate import (
    nics_at_work,
    usual_nics,
    why_no_line_rate,
    why_too_fast,
)
from fabricmon.features.audit.subject import Subject
from fabricmon.util.text import counted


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

    def rate_text(self, rate: float) -> str:
        text = words.speed(8 * rate) if self.first.is_perftest else f"{rate / 1e9:.2f} GB/s"
        return text + (f", {rate / self.line_rate:.0%} of line rate" if self.line_rate else "")


def group_runs(
    runs: list[BenchmarkRun], subjects: list[Subject], nic_gbps: float | None, nics: int | None
) -> list[ResultSet]:
    """Group the runs. The NICs' speed and number come from the fabric, unless they are stated."""
    finders = [(each, LooseFinder(each.fabric.ports)) for each in subjects]
    by_key: dict[tuple[str, str], ResultSet] = {}
    for at, run in enumerate(runs):
        if not (at and _repeats(run, runs[at - 1])):
            new = _result_set(run, finders, nic_gbps, nics)
            series = by_key.setdefault((new.kind, " ".join(run.hosts) or new.where), new)
        _record(run, series)
    for series in by_key.values():
        _check_line_rate(series)
    return list(by_key.values())


def _repeats(run: BenchmarkRun, before: BenchmarkRun) -> bool:
    """Return whether a burn-in ran the same test again, which spares going through its ranks."""
    setups = {(each.test, each.over_tcp, each.nvlink_only) for each in (run, before)}
    return run.ranks is before.ranks and len(setups) == 1


def _result_set(
    run: BenchmarkRun,
    finders: list[tuple[Subject, LooseFinder]],
    nic_gbps: float | None,
    stated_nics: int | None,
) -> ResultSet:
    hosts = run.hosts
    if run.is_perftest:  # it does not print its host, but its file is often named for it
        names = re.findall(r"[A-Za-z][A-Za-z0-9-]*\d", run.source)
        found = (finder.device(name) for name in names for _, finder in finders)
        named = run.host or next((d.name for d in found if d and d.kind == "host"), None)
        hosts = [named] if named else []
    nic_bps, nics = usual_nics(hosts, finders)
    nic_bps = (nic_gbps or 0) * 1e9 or nic_bps
    nics = stated_nics or nics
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
    if series.line_rate and series.rates:
        share = max(map(series.median, series.rates)) / series.line_rate
        if reason := why_too_fast(series.first, share):
            series.line_rate, series.no_line_rate = None, reason
