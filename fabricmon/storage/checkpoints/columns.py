"""Copy a counter or a gauge into arrays by port id, and take it up again from them.

Rates and the windows of counters that always move are left out: minutes of readings renew them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fabricmon.fabric.count.baselines import Baselines, Falls
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.gauges import Gauge
from fabricmon.fabric.count.windows import Window
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array, SparseTable

Tree = dict[str, Any]
"""Plain data with arrays in it."""

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


def is_error(column: Column) -> bool:
    return column.signal.topic == "error"


def rows_by_id(fabric: Fabric) -> Array:
    """The row of each port id; 0 for one that has gone."""
    rows = np.zeros(fabric.ports.last_id + 1, np.intp)
    rows[fabric.table.id] = np.arange(fabric.table.capacity)
    rows[0] = 0
    return rows


def copy_column(fabric: Fabric, series: Counter | Gauge, rows: Array | None = None) -> Tree:
    """Of these port rows, or of all."""
    rows = np.flatnonzero(fabric.table.id) if rows is None else rows[fabric.table.id[rows] > 0]

    def copy(table: SparseTable) -> Tree:
        slots = table.slot_map(fabric.table.capacity)[rows]
        ids, slots = fabric.table.id[rows[slots > 0]], slots[slots > 0]
        arrays = {name: a[..., slots] for name, a in table.arrays().items() if name != "rates"}
        return {"ids": ids, "arrays": arrays}

    tree = {"own": copy(series)}
    if isinstance(series, Counter):
        tree["sources"] = {name: copy(each) for name, each in series.sources.items()}
        tree["falls"] = {name: copy(each.falls) for name, each in series.sources.items()}
        tree["windows"] = {name: copy(w) | {"newest": w.newest} for name, w in _windows(series)}
    return tree


def _windows(counter: Counter) -> Iterator[tuple[str, Window]]:
    if is_error(counter.column):
        named = {"minutes": counter.minutes, "hours": counter.hours}
        yield from ((name, window) for name, window in named.items() if window)


def restore_column(fabric: Fabric, column: Column, tree: Tree, row_of: Array) -> None:
    """Later copies go on top of earlier ones."""

    def restore(table: SparseTable, stored: Tree) -> None:
        rows = row_of[stored["ids"]]
        kept = rows > 0
        if isinstance(table, Window):  # turn the ring to where it stood
            zeros = np.zeros(kept.sum())
            table.add(rows[kept], zeros + stored["newest"] * table.width, zeros, zeros)
        slots = table.claim(rows[kept])
        for name, array in table.arrays().items():
            values = stored["arrays"].get(name)
            if values is not None and values.shape[:-1] == array.shape[:-1]:
                array[..., slots] = values[..., kept]

    if column.signal.kind == "gauge":
        restore(fabric.gauge(column), tree["own"])
        return
    counter = fabric.counter(column)
    restore(counter, tree["own"])
    for source, stored in tree["sources"].items():
        restore(counter.baselines(source), stored)
    for source, stored in tree.get("falls", {}).items():
        restore(counter.baselines(source).falls, stored)
    for name, window in _windows(counter):
        if name in tree["windows"]:
            restore(window, tree["windows"][name])


_Marked = Counter | Baselines | Falls


class Changes:
    """Finds the ports whose counter has changed in more than the time of its latest reading.

    It compares, since a source on standby moves its baselines without counting anything.
    """

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._marks: dict[SparseTable, Array] = {}

    def take(self, rows: int) -> Array:
        """Those among the first `rows` rows since the last call."""
        found = [np.zeros(0, np.intp)]
        sources = self._counter.sources.values()
        tables: list[_Marked] = [self._counter, *sources, *(each.falls for each in sources)]
        for table in tables:
            marks, before = _marks(table), self._marks.get(table, np.zeros(0, np.uint64))
            differs = np.ones(len(marks), bool)
            np.not_equal(marks[: len(before)], before, out=differs[: len(before)])
            if differs[1:].any():
                differs[0] = False
                found.append(np.flatnonzero(differs[table.slot_map(rows)]))
                self._marks[table] = marks
        return np.unique(np.concatenate(found))


def _marks(table: _Marked) -> Array:
    """A number for each slot that changes whenever its state does."""
    used = slice(table.used)
    marks: Array
    if isinstance(table, Counter):
        role = (table.owner[used].astype(np.int32) << 9) + (table.rank[used].astype(np.int32) << 1)
        marks = table.total[used] * _SPREAD + (role + table.saturated[used]).astype(np.uint64)
    elif isinstance(table, Falls):
        marks = table.held_at[used].view(np.uint64) * _SPREAD + table.reset_at[used].view(np.uint64)
        marks += table.low_readings[used].astype(np.uint64)
    else:
        marks = table.raw[used] * _SPREAD + table.tally[used] * np.uint64(2)
        marks += table.time[used] > NEVER
    return marks


def copy_read_times(fabric: Fabric) -> Tree:
    """When each source last read each error counter. Mostly that is one time for a whole port."""
    size = fabric.table.capacity
    by_source: dict[str, list[tuple[Column, Baselines]]] = {}
    for column, counter in fabric.counters.items():
        for source, baselines in counter.sources.items() if is_error(column) else ():
            by_source.setdefault(source, []).append((column, baselines))
    tree = {}
    for source, tables in by_source.items():
        times = [baselines.time[baselines.slot_map(size)] for _, baselines in tables]
        latest = np.full(size, NEVER)
        for each in times:
            np.maximum(latest, each, out=latest)
        lagging = []
        for (column, _), each in zip(tables, times, strict=True):
            if len(rows := np.flatnonzero((each < latest) & (each > NEVER))):
                lagging.append((*column, rows, each[rows]))
        tree[source] = {"latest": latest, "lagging": lagging}
    return tree


def restore_read_times(fabric: Fabric, tree: Tree, rows: Array) -> None:
    """`rows` has today's row for each row of that time, or 0."""
    for source, stored in tree.items():
        lagging = {Column(name, index): rest for name, index, *rest in stored["lagging"]}
        for column, counter in fabric.counters.items():
            if is_error(column) and source in counter.sources:
                times = stored["latest"].copy()
                if column in lagging:
                    times[lagging[column][0]] = lagging[column][1]
                _read_at(counter, source, rows, times, fabric.table.capacity)


def _read_at(counter: Counter, source: str, rows: Array, times: Array, size: int) -> None:
    """Move the counter on to later readings that showed no change."""
    baselines = counter.sources[source]
    slots = baselines.slot_map(size)[rows]
    known = baselines.time[slots] > NEVER
    baselines.time[slots[known]] = times[known]
    slots, times = counter.slot_map(size)[rows[known]], times[known]
    owned = counter.owner[slots] == list(counter.sources).index(source)
    owned &= ~counter.saturated[slots] & (times > counter.until[slots])
    owned &= counter.until[slots] > NEVER
    slots, times = slots[owned], times[owned]
    counter.fresh_until[slots] += times - counter.until[slots]
    counter.until[slots] = times
