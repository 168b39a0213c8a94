"""Copy a counter or a gauge into arrays by port id, and restore it from them.

Rates, and the windows of counters that always move, are left out: a few minutes of readings renew
them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fabricmon.fabric.count.baselines import Baselines, Falls
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import STANDBY, Counter
from fabricmon.fabric.count.gauges import Gauge
from fabricmon.fabric.count.totals import Totals
from fabricmon.fabric.count.windows import Window
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, NO_SLOTS, Array, SlotMap, SparseTable

Tree = dict[str, Any]
"""Plain data with arrays in it."""

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


def rows_by_id(fabric: Fabric) -> Array:
    """Return the row of each port id, or 0 for a port that has gone."""
    rows = np.zeros(fabric.ports.last_id + 1, np.intp)
    rows[fabric.table.id] = np.arange(fabric.table.capacity)
    rows[0] = 0
    return rows


def copy_column(fabric: Fabric, series: Counter | Gauge, rows: Array | None = None) -> Tree:
    """Copy a column's state for these port rows, or for all."""
    rows = np.flatnonzero(fabric.table.id) if rows is None else rows[fabric.table.id[rows] > 0]

    def copy(table: SparseTable) -> Tree:
        slots = table.slots(rows)
        ids, slots = fabric.table.id[rows[slots > 0]], slots[slots > 0]
        arrays = {name: a[..., slots] for name, a in table.arrays().items() if name != "rates"}
        return {"ids": ids, "arrays": arrays}

    def ids_of(masks: dict[str, Array]) -> Tree:
        return {source: fabric.table.id[rows[mask]] for source, mask in masks.items()}

    if isinstance(series, Gauge):
        return {"own": copy(series)}
    sources = series.totals.sources
    return {
        "own": copy(series.totals),
        "sources": {name: copy(each) for name, each in sources.items()},
        "falls": {name: copy(each.falls) for name, each in sources.items()},
        "windows": {name: copy(w) | {"newest": w.newest} for name, w in _windows(series)},
        "idle": ids_of(series.idle(rows)),
        "standby": ids_of(series.idle(rows, STANDBY)),
    }


def _windows(counter: Counter) -> Iterator[tuple[str, Window]]:
    if counter.column.is_error:
        named = {"minutes": counter.minutes, "hours": counter.hours}
        yield from ((name, window) for name, window in named.items() if window)


def restore_column(fabric: Fabric, column: Column, tree: Tree, row_of: Array) -> None:
    """Restore a column from a copy. A later copy overwrites the ports that it has."""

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

    def rows_of(by_source: Tree) -> dict[str, Array]:
        return {source: row_of[ids][row_of[ids] > 0] for source, ids in by_source.items()}

    if column.signal.kind == "gauge":
        restore(fabric.gauge(column), tree["own"])
        return
    counter = fabric.counter(column)
    counter.wake(row_of[tree["own"]["ids"]])
    restore(counter.totals, tree["own"])
    for source, stored in tree["sources"].items():
        restore(counter.totals.baselines(source), stored)
    for source, stored in tree.get("falls", {}).items():
        restore(counter.totals.baselines(source).falls, stored)
    counter.make_idle(rows_of(tree.get("idle", {})), rows_of(tree.get("standby", {})))
    for name, window in _windows(counter):
        if name in tree["windows"]:
            restore(window, tree["windows"][name])


_Hashed = Totals | Baselines | Falls


class ChangeFinder:
    """Finds the ports whose totals have changed in more than the time of their latest reading.

    It compares hashes, because a source on standby moves its baselines without counting anything.
    """

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._last: dict[SparseTable, tuple[SlotMap, Array]] = {}  # with the hash of each slot

    def take(self, rows: int) -> Array:
        """Return those of the first `rows` rows that have changed since the last call."""
        found = [np.zeros(0, np.intp)]
        sources = self._totals.sources.values()
        tables: list[_Hashed] = [self._totals, *sources, *(each.falls for each in sources)]
        for table in tables:
            hashes = _hashes(table)
            slots, before = self._last.get(table, (NO_SLOTS, hashes[:1]))
            if slots is not table.map or not np.array_equal(hashes, before):
                differs = hashes[table.slot_map(rows)] != before[slots.first(rows)]
                found.append(np.flatnonzero(differs))
                self._last[table] = table.map, hashes
        return np.unique(np.concatenate(found))


def _hashes(table: _Hashed) -> Array:
    """Return a number for each slot that changes whenever the slot's state does."""
    used = slice(table.used)
    hashes: Array
    if isinstance(table, Totals):
        role = (table.owner[used].astype(np.int32) << 9) + (table.rank[used].astype(np.int32) << 1)
        hashes = table.total[used] * _SPREAD + (role + table.saturated[used]).astype(np.uint64)
    elif isinstance(table, Falls):
        hashes = table.held_at[used].view(np.uint64) * _SPREAD
        hashes += table.reset_at[used].view(np.uint64)
        hashes += table.low_readings[used].astype(np.uint64)
    else:
        hashes = table.raw[used] * _SPREAD + table.tally[used] * np.uint64(2)
        hashes += table.time[used] > NEVER
    return hashes
