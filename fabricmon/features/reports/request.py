"""What a report is asked for: its window, grouping and filters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import sqlalchemy as sa

from fabricmon.features.reports.definitions import definition_of
from fabricmon.model.errors import InputError
from fabricmon.model.signals import SIGNALS
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE, widen
from fabricmon.storage.jobs import Placements, filter_runs
from fabricmon.storage.tables import fabrics, ports
from fabricmon.util.selector import (
    MAX_VALUES,
    DeviceSelector,
    PortSelector,
    Selector,
    check_patterns,
)
from fabricmon.util.text import suggest
from fabricmon.util.times import rfc3339

if TYPE_CHECKING:
    from fabricmon.features.reports.definition import HistoryReport

Grouping = Literal["port", "link", "device", "rail", "serial", "fabric"]
Bucket = Literal["total", "minute", "hour", "day"]
Row = dict[str, Any]
Filter = str | Sequence[str] | None
"""One value, or several of which any may match."""

ERRORS = tuple(name for name, signal in SIGNALS.items() if signal.topic == "error")
SPANS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
MAX_BUCKETS = 10_000
INSTANT = 1e-6  # added to an open end, so that a reading of that very time counts
SELECTORS: dict[str, type[Selector]] = {
    "fabric": Selector,
    "device": DeviceSelector,
    "port": PortSelector,
    "rail": Selector,
    "serial": Selector,
}
"""The filters that take names and patterns."""
VALUE_FILTERS = ("signal", "status", "kind", "severity")  # each report says which it takes
JOB_FILTERS = ("job", "tenant")  # they select the links of the hosts that the jobs ran on
FILTERS = (*SELECTORS, *VALUE_FILTERS, *JOB_FILTERS)


@dataclass(frozen=True)
class ReportRequest:
    """A request for a report. Seals store it, so a field may be added but never renamed."""

    report: str
    start: float | None = None  # by default, when history or the job begins
    end: float | None = None  # by default, now, or when the job ended
    group: Grouping | None = None  # by default ports, or single alerts and events
    by: Bucket = "total"
    fabric: Filter = None
    device: Filter = None
    port: Filter = None
    rail: Filter = None
    serial: Filter = None
    signal: Filter = None  # a value may also list several, between commas
    status: Filter = None
    kind: Filter = None
    severity: Filter = None
    job: Filter = None
    tenant: Filter = None
    zeros: bool = False  # list the error counters that a port has but that stood still
    known_at: float | None = None  # leave out the ports that were first seen later
    confined_to: Sequence[str] | None = None  # the fabrics of the caller's token

    @cached_property
    def within(self) -> Confinement:
        return Confinement(self.confined_to)

    @property
    def definition(self) -> "type[HistoryReport]":
        return definition_of(self.report)

    @property
    def window(self) -> tuple[float, float]:
        assert self.start is not None and self.end is not None, "call `settle` first"
        return self.start, self.end

    @property
    def counted_window(self) -> tuple[float, float]:
        """The window that is really counted, which hourly reports widen to whole hours."""
        return widen(*self.window, HOUR) if self.definition.hourly_signals else self.window

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(self.filters.get("signal", ERRORS))

    @property
    def buckets(self) -> list[tuple[float, float]]:
        start, end = self.window
        if self.by == "total":
            return [(start, end)]
        span = SPANS[self.by]
        return [
            (max(at, start), min(at + span, end)) for at in range(*widen(start, end, span), span)
        ]

    @cached_property
    def filters(self) -> dict[str, list[str]]:
        """The values of each filter that has any."""
        return {name: values for name in FILTERS if (values := _listed(name, getattr(self, name)))}

    def selects(self, name: str, value: str | None) -> bool:
        """Return whether a value passes the filter of that name."""
        if not (wanted := self.filters.get(name)):
            return True
        if value is None or name not in SELECTORS:
            return value in wanted
        if (name, value) not in self._selected:
            check_cancelled()
            self._selected[name, value] = self._selectors[name].matches(value)
        return self._selected[name, value]

    @cached_property
    def _selectors(self) -> dict[str, Selector]:
        return {name: kind(self.filters.get(name)) for name, kind in SELECTORS.items()}

    @cached_property
    def _selected(self) -> dict[tuple[str, str], bool]:
        return {}

    def heading(self) -> Row:
        """Return the fields that go before the rows."""
        times = map(rfc3339, (*self.window, *self.counted_window))
        window = dict(zip(("from", "to", "counted_from", "counted_to"), times, strict=True))
        filters = {name: ",".join(values) for name, values in self.filters.items()}
        shape = {"group": self.group, "by": self.by, "filters": filters}
        return {"report": self.report} | window | shape


def _listed(name: str, given: Filter) -> list[str]:
    values = [given] if isinstance(given, str) else given or []
    if name == "signal":
        values = ",".join(values).split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, values))))


def fabric_names(connection: sa.Connection, request: ReportRequest) -> list[str]:
    names = sorted(
        filter(request.within.has_fabric, connection.scalars(sa.select(fabrics.c.fabric)))
    )
    return [name for name in names if request.selects("fabric", name)]


def newest_reading(connection: sa.Connection, request: ReportRequest) -> float:
    """Return the time of the newest reading in the request's fabrics, or 0."""
    own = fabrics.c.fabric.in_(fabric_names(connection, request))
    return connection.scalar(sa.select(sa.func.max(fabrics.c.heard)).where(own)) or 0.0


def job_placements(connection: sa.Connection, request: ReportRequest) -> Placements | None:
    """Return the runs in the window that pass the filters on jobs, or None with no such filter."""
    ids, tenants = (request.filters.get(name, []) for name in JOB_FILTERS)
    window = request.start, request.end
    return filter_runs(connection, ids, tenants, window, request.within) if ids or tenants else None


def settle(connection: sa.Connection, request: ReportRequest, now: float) -> ReportRequest:
    """Check a request, and fill in its window and grouping. No window reaches into the future."""
    _check(request)
    now = max(now, newest_reading(connection, request)) + INSTANT
    end = now if request.end is None else request.end
    start = request.start
    placements = job_placements(connection, request)
    if "job" in request.filters and placements and placements.runs:
        starts, ends = zip(*(run.window for run in placements.runs), strict=True)
        start, end = min(starts) if start is None else start, request.end or max(ends)
    if start is None:
        first, kept = (
            connection.scalar(
                sa.select(sa.func.min(time)).where(request.within.condition(connection, fabric))
            )
            for time, fabric in (
                (ports.c.first_seen, ports.c.fabric),
                (sa.func.coalesce(fabrics.c.kept_since, 0), fabrics.c.fabric),
            )
        )
        start = min(end, end if first is None else max(math.floor(first), kept or 0))
    elif request.end is not None and start > end:
        raise InputError("from: the window is reversed; `from` must come before `to`")
    start, end = (min(max(float(time), 0.0), now) for time in (start, end))
    if request.by != "total" and (end - start) / SPANS[request.by] > MAX_BUCKETS:
        raise InputError(
            f"by: the window has more than {MAX_BUCKETS:,} {request.by}s; shorten it with `from`"
        )
    group = request.group or request.definition.default_group
    if group is None and request.by != "total":
        group = "fabric"
    return replace(request, start=start, end=end, group=group)


def _check(request: ReportRequest) -> None:
    report, definition = request.report, request.definition
    for name, values in request.filters.items():
        if len(values) > MAX_VALUES:
            raise InputError(f"{name}: at most {MAX_VALUES} values; use a pattern such as gpu-*")
        if name in SELECTORS:
            check_patterns(values)
    for name in VALUE_FILTERS:
        values, choices = request.filters.get(name, []), definition.filters.get(name, ())
        if values and not choices:
            raise InputError(f"{name}: the {report} report has no such filter")
        for each in values:
            if each not in choices:
                raise InputError(f"{name}: unknown value {each[:64]!r}{suggest(each, choices)}")
    if not definition.can_group and (request.group or request.by != "total"):
        raise InputError(f"{'group' if request.group else 'by'}: {report} are listed one by one")
    if request.by == "minute" and definition.hourly_signals:
        raise InputError(f"by: {report} is kept by the hour and the day")
