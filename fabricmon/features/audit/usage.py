"""What each port counted over a window: summed from a recording, or between two snapshots."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.health.limits import ERRORS
from fabricmon.fabric.observer import Event, Observer
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array

ERROR_SIGNALS = (*ERRORS, "link_downs")
WATCH_SIGNALS = (*ERRORS, "tx_bytes", "rx_bytes")  # a port is watched while these are known


@dataclass(frozen=True)
class Usage:
    """The counts of a window, in arrays by port row. NaN means a port has no such counter."""

    start: float
    end: float
    seconds: Array  # for which the port was watched; no rate is made from it
    saturated: Array  # an error counter stood at its ceiling, so its total is only a lower bound
    totals: dict[Column, Array]
    spans: dict[Column, Array]  # the seconds in which each total rose, with the gaps that it spans

    def by_index(self, name: str) -> dict[int | None, Array]:
        return {column.index: total for column, total in self.totals.items() if column.name == name}

    def total(self, *names: str) -> Array:
        """Return the sum of these signals, over all their indexes."""
        result = np.full(len(self.seconds), np.nan)
        for column, total in self.totals.items():
            if column.name in names:
                result = np.where(np.isnan(total), result, np.nan_to_num(result) + total)
        return result

    def span(self, *names: str) -> Array:
        """Return the seconds over which the `total` of these signals was counted."""
        result = np.full(len(self.seconds), np.nan)
        for column, span in self.spans.items():
            if column.name in names:
                result = np.fmax(result, np.where(span > 0, span, np.nan))
        return result

    def rate(self, *names: str) -> Array:
        """Return the mean increase per second."""
        rate: Array = self.total(*names) / self.span(*names)
        return rate


class UsageRecorder(Observer):
    """Sums all that a fabric counts. It goes by port id, as a row may pass to another port."""

    def __init__(self, fabric: Fabric, signals: Collection[str]) -> None:
        self._fabric, self._signals = fabric, signals
        self._sums: dict[Column, Array] = {}  # amount, seconds, saturated readings, span; by id
        self._restarts: set[tuple[int, float]] = set()  # port id and time
        self._start, self._end = np.inf, -np.inf

    def counted(self, increases: Increases) -> None:
        if increases.column.name not in self._signals or not len(increases.rows):
            return
        table, signal = self._fabric.table, increases.column.signal
        amount = increases.amount / signal.scale
        span = increases.end - increases.start
        if signal.name in (*ERRORS, "link_recoveries", "fec_bit_errors"):
            trained = increases.start >= table.training_until[increases.rows]
            amount = amount * trained
            if signal.name == "fec_bit_errors":  # a sound link has these all the time
                span = span * trained
        # A counter keeps counting through a gap, but what it held before a reset is lost.
        seconds = (increases.end - increases.start) * ~increases.reset
        sums = self._room(increases.column)
        ids = table.id[increases.rows]
        for n in np.flatnonzero(increases.reset):
            if (int(ids[n]), float(increases.end[n])) in self._restarts:
                span[n] = 0  # its device was off
        sums[:, ids] += np.array([amount, seconds, increases.saturated, span])
        if (measured := seconds > 0).any():
            self._start = min(self._start, float(increases.start[measured].min()))
            self._end = max(self._end, float(increases.end[measured].max()))

    def _room(self, column: Column) -> Array:
        sums = self._sums.get(column, np.zeros((4, 0)))
        if sums.shape[1] <= (last := self._fabric.ports.last_id):
            sums = self._sums[column] = np.pad(sums, ((0, 0), (0, 2 * last + 1 - sums.shape[1])))
        return sums

    def happened(self, event: Event) -> None:
        if event.kind == "restart":
            self._restarts.add((event.port.id, event.time))
        elif event.kind == "merged":
            # Two ports that prove to be one have counted the same things, so neither is added.
            for column in self._sums:
                sums, survivor = self._room(column), event.detail["into"]
                if sums[1, event.port.id] > sums[1, survivor]:
                    sums[:, survivor] = sums[:, event.port.id]

    def usage(self) -> Usage | None:
        """Return the sums, or None if no counter has been read twice."""
        if self._start >= self._end:
            return None
        ids = self._fabric.table.id
        watched, saturated, totals = np.full(len(ids), np.nan), np.zeros(len(ids), bool), {}
        spans = {}
        for column in list(self._sums):
            amount, seconds, stuck, spans[column] = self._room(column)[:, ids] * (ids > 0)
            totals[column] = np.where(seconds > 0, amount, np.nan)
            if column.name in WATCH_SIGNALS:
                watched = np.fmin(watched, np.where(seconds > 0, seconds, np.nan))
            if column.name in ERROR_SIGNALS:
                saturated |= stuck > 0
        return Usage(self._start, self._end, np.nan_to_num(watched), saturated, totals, spans)


class CounterSnapshot(TypedDict):
    """One counter of all ports at one moment. Burn-ins store it, so its keys must stay."""

    signal: str
    index: int | None
    ids: Array
    total: Array
    until: Array
    saturated: Array


def take_snapshot(
    fabric: Fabric, signals: Collection[str], fresh_at: float = NEVER
) -> list[CounterSnapshot]:
    """Copy the counters. One that is stale at `fresh_at` is left out: its next rise may be old."""
    snapshots, ids = [], fabric.table.id
    for column, counter in fabric.counters.items():
        if column.name in signals:
            fresh = counter.read(len(ids), lambda each, at: each.fresh_until[at] > fresh_at)
            rows = np.flatnonzero(fresh & (ids > 0))
            snapshots.append(
                CounterSnapshot(
                    signal=column.name,
                    index=column.index,
                    ids=ids[rows],
                    total=counter.read(rows, lambda each, at: each.total[at]),
                    until=counter.read(rows, lambda each, at: each.until[at]),
                    saturated=counter.read(rows, lambda each, at: each.saturated[at]),
                )
            )
    return snapshots


def usage_between(
    first: list[CounterSnapshot], last: list[CounterSnapshot], ids: Array, start: float, end: float
) -> Usage | None:
    """Subtract two snapshots, for the port ids of each row. None if nothing was read between."""
    earlier = {Column(snapshot["signal"], snapshot["index"]): snapshot for snapshot in first}
    watched, saturated, totals = np.full(len(ids), np.nan), np.zeros(len(ids), bool), {}
    spans = {}
    for now in last:
        column = Column(now["signal"], now["index"])
        if (then := earlier.get(column)) is None or not (len(then["ids"]) and len(now["ids"])):
            continue
        (was, in_first), (at, in_last) = _find(then["ids"], ids), _find(now["ids"], ids)
        seconds = np.where(in_first & in_last, now["until"][at] - then["until"][was], 0)
        known, spans[column] = seconds > 0, seconds
        amount = (now["total"][at] - then["total"][was]).astype(np.int64) / column.signal.scale
        totals[column] = np.where(known & (amount >= 0), amount, np.nan)
        if column.name in WATCH_SIGNALS:
            watched = np.fmin(watched, np.where(known, seconds, np.nan))
        if column.name in ERROR_SIGNALS:
            saturated |= in_last & now["saturated"][at]
    if np.isnan(watched).all() or end <= start:
        return None
    return Usage(start, end, np.nan_to_num(watched), saturated, totals, spans)


def _find(known_ids: Array, ids: Array) -> tuple[Array, Array]:
    """Return the index of each id in a snapshot, and whether it is there at all."""
    positions = np.full(max(known_ids.max(), ids.max()) + 1, -1)
    positions[known_ids] = np.arange(len(known_ids))
    return positions[ids], positions[ids] >= 0
