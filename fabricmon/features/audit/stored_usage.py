"""Read what each port counted over a window from the history."""

from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit.usage import ERROR_SIGNALS, CounterSnapshot, Usage
from fabricmon.features.reports.totals import PortTotals, port_totals
from fabricmon.storage.history.periods import HOUR, widen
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
    by_row = _by_row(fabric, port_totals(connection, fabric.name, since, until))
    seconds, saturated = np.zeros(fabric.table.capacity), np.zeros(fabric.table.capacity, bool)
    counted = np.zeros(fabric.table.capacity)
    totals = {
        Column(snapshot["signal"], snapshot["index"]): np.where(
            np.isin(fabric.table.id, snapshot["ids"]), 0, np.nan
        )
        for snapshot in counters
    }
    for row, its in by_row.items():
        seconds[row] = min(its.watched_seconds, until - since)
        counted[row] = its.counted_seconds
        saturated[row] = not set(its.saturated).isdisjoint(ERROR_SIGNALS)
        for column, amount in its.increases.items():
            if column in totals:
                totals[column][row] = amount / column.signal.scale
    if not seconds.any():
        return None
    totals = {column: np.where(seconds > 0, total, np.nan) for column, total in totals.items()}
    return Usage(since, until, seconds, saturated, totals, dict.fromkeys(totals, counted))


def without_gaps(connection: sa.Connection, fabric: Fabric, usage: Usage) -> Usage:
    """Take the unwatched time out of a usage that came from two snapshots."""
    watched, off = np.zeros((2, len(usage.seconds)))
    for row, its in _by_row(
        fabric, port_totals(connection, fabric.name, usage.start, usage.end)
    ).items():
        watched[row], off[row] = its.watched_seconds, its.outage_seconds
    spans = {column: span - off for column, span in usage.spans.items()}
    return replace(usage, seconds=np.minimum(usage.seconds, watched), spans=spans)


def _by_row(fabric: Fabric, totals: dict[int, PortTotals]) -> dict[int, PortTotals]:
    by_id = fabric.ports.by_id
    return {by_id[number].row: its for number, its in totals.items() if number in by_id}
