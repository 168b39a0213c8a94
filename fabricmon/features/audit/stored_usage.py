"""Read what each port counted over a window from the history."""

from collections import Counter
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.features.audit.usage import ERROR_SIGNALS, CounterSnapshot, Usage
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.coverage import Coverage, Gaps
from fabricmon.features.reports.groups import GroupMember
from fabricmon.features.reports.intervals import Intervals
from fabricmon.features.reports.queries import read_increases, read_summaries
from fabricmon.features.reports.request import ReportRequest
from fabricmon.storage.history.periods import HOUR, MINUTE, widen
from fabricmon.storage.history.summaries import GAUGES, PART_BITS, SUMMARISED
from fabricmon.storage.sql import storable
from fabricmon.storage.tables import ports


def first_watched(connection: sa.Connection, fabric: str) -> float | None:
    own = sa.select(sa.func.min(ports.c.first_seen)).filter_by(fabric=storable(fabric))
    first: float | None = connection.scalar(own)
    return first


def load_usage(
    connection: sa.Connection,
    fabric: Fabric,
    counters: list[CounterSnapshot],
    window: tuple[float, float],
    now: float,
) -> Usage | None:
    """Return the usage of a window, widened to whole hours as traffic is stored by the hour.

    History stores no zeros, so `counters` says which ports have a counter that did not rise.
    """
    first, (start, end) = first_watched(connection, fabric.name), widen(*window, HOUR)
    if first is None or first >= min(end, now):
        return None
    # An hour that began before the watch did was not asked for, and is no gap in it.
    since, until = max(start, min(first, window[0])), min(end, now)
    history = _History(connection, fabric, since, until)
    seconds = np.minimum(history.watched_seconds(), until - since)
    if not seconds.any():
        return None
    totals = {
        Column(each["signal"], each["index"]): np.where(
            np.isin(fabric.table.id, each["ids"]), 0, np.nan
        )
        for each in counters
    }
    for (port_id, column), amount in history.increases(connection).items():
        if column in totals:
            totals[column][fabric.ports.by_id[port_id].row] = amount / column.signal.scale
    totals = {column: np.where(seconds > 0, total, np.nan) for column, total in totals.items()}
    spans = dict.fromkeys(totals, history.by_row(history.gaps.counted_seconds(since, until)))
    return Usage(since, until, seconds, history.saturated(connection), totals, spans)


def without_gaps(connection: sa.Connection, fabric: Fabric, usage: Usage) -> Usage:
    """Take the unwatched time out of a usage that came from two snapshots."""
    if first_watched(connection, fabric.name) is None:
        return replace(usage, seconds=np.zeros_like(usage.seconds))
    history = _History(connection, fabric, usage.start, usage.end)
    off = history.by_row(history.gaps.outage_seconds(usage.start, usage.end))
    spans = {column: span - off for column, span in usage.spans.items()}
    return replace(usage, seconds=np.minimum(usage.seconds, history.watched_seconds()), spans=spans)


class _History:
    """A window's history of the ports that a fabric has now. The fabric must have been stored."""

    def __init__(self, connection: sa.Connection, fabric: Fabric, start: float, end: float) -> None:
        self._fabric, self._window = fabric, (start, end)
        request = ReportRequest("errors", start, end)
        self._catalog = catalog = Catalog(connection, storable(fabric.name), request)
        listed = filter(catalog.is_listed, catalog.ports.values())
        members = [GroupMember(port) for port in listed if port.port_id in fabric.ports.by_id]
        self._rows = [fabric.ports.by_id[member.port.port_id].row for member in members]
        self._coverage = Coverage(connection, catalog, members)
        self.gaps = Gaps(connection, catalog, self._coverage)

    def by_row(self, by_member: Array) -> Array:
        values = np.zeros(self._fabric.table.capacity)
        values[self._rows] = by_member
        return values

    def _seconds(self, intervals: Intervals) -> Array:
        return self.by_row(intervals.seconds(*self._window, len(self._rows)))

    def watched_seconds(self) -> Array:
        return self._seconds(self._coverage.watched).round(3)

    def saturated(self, connection: sa.Connection) -> Array:
        coverage = self._coverage
        stuck = Intervals.joined(coverage.load_intervals(connection, ERROR_SIGNALS).values())
        return self._seconds(coverage.of_members(stuck) & coverage.watched) > 0

    def increases(self, connection: sa.Connection) -> Counter[tuple[int, Column]]:
        """Sum by port id and column every minute or hour that the window touches."""
        catalog, window, ids = self._catalog, self._window, self._coverage.ids.tolist()
        sums: Counter[tuple[int, Column]] = Counter()
        for found in read_increases(connection, catalog, ids, widen(*window, MINUTE)):
            index = None if found.signal_index < 0 else found.signal_index
            sums[found.port_id, Column(found.signal, index)] += found.amount
        signals = sorted(SUMMARISED - GAUGES.keys())
        summaries = read_summaries(connection, catalog, ids, window, signals)
        for column, (keys, values) in summaries.items():
            for key, amount in zip(keys.tolist(), values[0].tolist(), strict=True):
                sums[key >> PART_BITS, column] += amount
        return sums
