"""The base of reports that have a row for each group of ports and each bucket of time."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import sqlalchemy as sa
from pydantic import Field

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.coverage import Coverage
from fabricmon.features.reports.definition import (
    STALE_CURSOR,
    ChartPoint,
    Columns,
    HistoryReport,
    Position,
    RowLabels,
    Window,
    cell,
    own_fields,
)
from fabricmon.features.reports.groups import ANY_PART, LABELS, Group, labels, make_groups
from fabricmon.features.reports.intervals import Intervals
from fabricmon.features.reports.queries import PortIds, read_increases
from fabricmon.features.reports.request import Grouping, ReportRequest, Row
from fabricmon.model.errors import InputError
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.increases import RESETS
from fabricmon.storage.history.ports import load_port_signals
from fabricmon.util.quantities import percent_text
from fabricmon.util.times import rfc3339

CLEAN_COVERAGE = 0.99  # of each port in a row; below it, finding nothing proves nothing
COVERAGE_FIELDS = ("coverage", "watched_seconds", "resets", "saturated")
MAX_BUCKETS_A_PAGE = 1000  # each costs a query or two, so a page may end short of its limit
FILTERED_BATCH = 20_000  # groups that are computed at once when a filter may drop most rows

COVERAGE_COLUMNS: Columns = {
    "Watched": cell("coverage", percent_text),
    "Resets": cell("resets"),
    "Saturated": cell("saturated"),
}


class GroupRow(RowLabels):
    """What every row says about how well its ports were watched."""

    from_: str | None = Field(None, alias="from")
    """With `by`"""
    to: str | None = None
    coverage: float = Field(ge=0, le=1)
    """The share of the time for which its ports were watched"""
    watched_seconds: float
    resets: int
    """Readings that found a port's counters cleared"""
    saturated: list[str]
    """Counters that stood at their ceiling; their figures are lower bounds"""


class RowBatch(NamedTuple):
    """The rows of some groups for one bucket, while they are being filled in."""

    groups: range
    window: Window
    rows: dict[int, Row]  # by the number of the group
    well_watched: Array  # only such a row may be called clean

    def fill(self, field: str, values: Iterable[Any]) -> None:
        for row, value in zip(self.rows.values(), values, strict=True):
            row[field] = value


class GroupedReport(HistoryReport):
    """Builds the rows and their coverage. A subclass adds its own fields in `figures`."""

    can_group = True
    default_group: ClassVar[Grouping | None] = "port"
    nested_fields: ClassVar[Sequence[str]] = ()  # too large for one cell of CSV
    signals: Sequence[str] = ()  # the counters that its figures come from

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        super().__init__(connection, catalog)
        self.groups = self.make_groups()
        self.members = [member for group in self.groups for member in group]
        sizes = [len(group) for group in self.groups]
        self.group_of = np.repeat(np.arange(len(sizes)), sizes)  # by position in `members`
        self.edges = np.cumsum([0, *sizes])  # where each group begins in `members`
        self.positions: dict[tuple[int, int], list[int]] = defaultdict(list)
        for position, (port, part) in enumerate(self.members):
            self.positions[port.port_id, part].append(position)
        self.coverage = coverage = Coverage(connection, catalog, self.members)
        self._ids = range(0), PortIds()
        self.watched, self.present = coverage.watched, coverage.present
        intervals = coverage.load_intervals(connection, self.signals)
        self._saturated = {
            name: coverage.of_members(intervals[name]) & coverage.watched
            for name in sorted(intervals)
        }
        stored = load_port_signals(connection, catalog.fabric, list(self.signals))
        self.has: dict[str, Array] = {  # by member
            name: np.pad(stored[name], (0, catalog.size))[coverage.ids]
            for name in self.signals
            if name in stored
        }

    @classmethod
    def fields(cls, request: ReportRequest) -> list[str]:
        """Name the fields that the report adds to each row."""
        return own_fields(cls.row_model, GroupRow)

    @classmethod
    def csv_columns(cls, request: ReportRequest) -> list[str]:
        times = ("from", "to") if request.by != "total" else ()
        counted = ("counted_from", "counted_to") if cls.hourly_signals else ()
        names = LABELS[request.group or "port"]
        own = [name for name in cls.fields(request) if name not in cls.nested_fields]
        return ["fabric", *names, *times, *COVERAGE_FIELDS, *own, *counted]

    @classmethod
    def table_columns(cls, request: ReportRequest) -> Columns:
        return super().table_columns(request) | COVERAGE_COLUMNS

    def read(
        self, connection: sa.Connection, first: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        number = self.find(first.key) if first.key else 0
        if number is None:
            raise InputError(STALE_CURSOR)
        buckets, count = self.request.buckets, len(self.groups)
        skipped = bisect.bisect_left(buckets, (first.time,))
        rows: list[Row] = []
        for done, window in enumerate(buckets[skipped:]):
            while number < count:
                check_cancelled()
                if len(rows) == limit or done == MAX_BUCKETS_A_PAGE:
                    return rows, Position(
                        self.catalog.fabric, float(window[0]), self.cursor_key(number)
                    )
                size = FILTERED_BATCH if "status" in self.request.filters else limit - len(rows)
                for row in self.rows(connection, range(number, min(count, number + size)), window):
                    if len(rows) == limit:
                        break
                    number += 1
                    if row:
                        rows.append(row)
            number = 0
        return rows, None

    def make_groups(self) -> list[Group]:
        return make_groups(self.catalog)

    def chart_points(self, connection: sa.Connection, buckets: list[Window]) -> list[ChartPoint]:
        if not self.groups:
            return []
        edges = edges_of(buckets)
        totals = (each.total_seconds(edges).tolist() for each in (self.watched, self.present))
        coverage = (share(seen, whole) or 0.0 for seen, whole in zip(*totals, strict=True))
        return list(map(ChartPoint, self.chart_values(connection, buckets), coverage))

    def chart_values(
        self, connection: sa.Connection, buckets: list[Window]
    ) -> Iterable[float | None]:
        """Return the chart's figure for each bucket, over all groups."""
        raise NotImplementedError(f"{self.title} has no chart")

    def cursor_key(self, number: int) -> str:
        """Name a group for a cursor. The name holds even if other groups come or go."""
        port, part = self.groups[number][0]
        return f"{port.port_id}.{part}"

    def find(self, cursor_key: str) -> int | None:
        """Return the number of the group that a cursor names, if it is still there."""
        port, _, part = cursor_key.partition(".")
        try:
            found = self.positions.get((self.catalog.survivor(int(port)), int(part)))
        except ValueError:
            return None
        return int(self.group_of[found[0]]) if found else None

    def members_of(self, groups: range) -> range:
        return range(self.edges[groups.start], self.edges[groups.stop])

    def ids(self, groups: range) -> PortIds:
        """Return the ids of the groups' ports. Bucket after bucket asks for the same ones."""
        if (members := self.members_of(groups)) != self._ids[0]:
            self._ids = members, PortIds(self.coverage.ids[members.start : members.stop].tolist())
        return self._ids[1]

    def all_ids(self) -> PortIds:
        return self.ids(range(len(self.groups)))

    def members_for(self, port: int, part: int) -> Sequence[int]:
        """Return the members that a port's figure belongs to."""
        return self.positions.get((port, ANY_PART)) or self.positions.get((port, part), ())

    def has_any(self, signals: Iterable[str]) -> Array:
        """Return which members have any of these counters."""
        found = np.zeros(len(self.members), bool)
        for name in signals:
            found |= self.has.get(name, False)
        return found

    def by_group(self, values: Array, groups: range) -> Array:
        """Sum a value of each member into one for each group."""
        return np.bincount(self.group_of, values, len(self.groups))[groups.start : groups.stop]

    def seconds(self, intervals: Intervals, groups: range, window: Window) -> Array:
        """Sum the time in the members' intervals, for each group."""
        return self.by_group(intervals.seconds(*window, len(self.members)), groups)

    def rows(self, connection: sa.Connection, groups: range, window: Window) -> list[Row | None]:
        """Return the row of each group for one bucket, or None where it has no row."""
        rows = [self.labels(number) for number in groups]
        times = {"from": rfc3339(window[0]), "to": rfc3339(window[1])}
        watched, present = (
            each.seconds(*window, self.coverage.size) for each in (self.watched, self.present)
        )
        well_watched = self.by_group(watched < CLEAN_COVERAGE * present, groups) == 0
        totals = (self.by_group(each, groups).tolist() for each in (watched, present))
        for row, seen, whole in zip(rows, *totals, strict=True):
            row.update(() if self.request.by == "total" else times)
            row["coverage"] = share(seen, whole) or 0.0
            row["watched_seconds"], row["resets"], row["saturated"] = round(seen, 3), 0, []
        for name, intervals in self._saturated.items():
            for n in np.flatnonzero(self.seconds(intervals, groups, window)):
                rows[n]["saturated"].append(name)
                well_watched[n] = False
        well_watched &= self.by_group(watched, groups) > 0
        by_number = dict(zip(groups, rows, strict=True))
        self.figures(connection, RowBatch(groups, window, by_number, well_watched))
        return [row if self.shows(row) else None for row in rows]

    def labels(self, number: int) -> Row:
        return labels(self.catalog, self.groups[number])

    def shows(self, row: Row) -> bool:
        return self.request.selects("status", row.get("status"))

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        """Fill in the rows. This counts the resets, and a subclass adds its own fields."""
        groups, window, rows, _ = batch
        for found in read_increases(connection, self.catalog, self.ids(groups), window, [RESETS]):
            for _, row in self.rows_of(rows, found.port_id, found.part):
                row["resets"] += found.amount

    def rows_of(self, rows: dict[int, Row], port: int, part: int) -> Iterator[tuple[int, Row]]:
        """Yield each member that a port's figure belongs to, with its row."""
        for member in self.members_for(port, part):
            if row := rows.get(self.group_of[member]):
                yield member, row

    def far_ends(self) -> Array:
        """Return each member's far end if it is in the same group, or else the member."""
        far = np.arange(len(self.members))
        if self.request.group == "port":
            return far
        groups, peers = self.group_of.tolist(), self.catalog.peers
        found = {(groups[n], port.port_id): n for n, (port, _) in enumerate(self.members)}
        for (group, port), position in found.items():
            far[position] = found.get((group, peers.get(port, 0)), position)
        return far

    def counts_drops(self, drops: Array) -> Array:
        """Mark the end of each link that saw more drops, so that no drop counts twice."""
        far = self.far_ends()
        is_first = np.arange(len(far)) <= far
        counts: Array = np.where(drops == drops[far], is_first, drops > drops[far])
        return counts


def edges_of(buckets: list[Window]) -> Array:
    """Return the start of the first of some adjacent buckets, and the end of each."""
    return np.array([buckets[0][0], *(end for _, end in buckets)], float)


def share(part: float, whole: float) -> float | None:
    """Return `part / whole`. It is 1 only if less than a millisecond is missing."""
    if whole < 1e-3:
        return None
    return 1.0 if whole - part < 1e-3 else min(round(part / whole, 6), 0.999999)
