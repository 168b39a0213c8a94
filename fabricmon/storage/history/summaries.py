"""Buffer and store hourly and daily summaries of the signals that move on healthy ports too.

An entry is about one port, module and hour. A counter's entry has its increase. A gauge's entry has
its lowest and highest value, their sum and their count, in whole steps and over all of its lanes.
The darkness of a lane that is not in use is left out.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.ports import PortTable
from fabricmon.fabric.table import Array, SparseTable, blank
from fabricmon.model.signals import SIGNALS
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.storage.packing import Planes, pack, unpack_planes
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import summaries

SUMMARISED = {name for name, signal in SIGNALS.items() if signal.summarised}
GAUGES = {name: s.steps for name, s in SIGNALS.items() if s.summarised and s.kind == "gauge"}
"""The summarised gauges, each with the number of steps in its unit."""
TRAFFIC, CONGESTION, FEC = (
    tuple(
        name for name, s in SIGNALS.items() if s.topic == topic and name in SUMMARISED - {*GAUGES}
    )
    for topic in ("traffic", "congestion", "fec")
)

BLOCK = 2048  # port ids in a stored row
PART_BITS, HOUR_BITS = 8, 24
LARGEST = 2**62 - 1  # only a device that sends nonsense gets there; two of them still add up
MAX_CLOSED_BYTES = 160_000_000
_LARGEST_STEP = 2**30
_MERGES = (np.minimum, np.maximum, np.add, np.add)  # of a gauge's fields


def stored_index(column: Column) -> int:
    return -1 if column.index is None else column.index


def summarised_as(column: Column) -> Column:
    """Return the column that holds this one's summary. The lanes of a gauge share one."""
    return Column(column.name) if column.name in GAUGES else column


class Entries(NamedTuple):
    keys: Array  # port id, part and hour, in one number; once stored, without the hour
    values: Array  # a row for each field


def combine(entries: Sequence[Entries]) -> Entries:
    """Merge the entries that have the same key."""
    keys, values = _join(entries)
    if (keys[1:] > keys[:-1]).all():
        return Entries(keys, values)
    order = np.argsort(keys, kind="stable")
    keys, values = keys[order], values[:, order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    if len(starts) == len(keys):
        return Entries(keys, values)
    if len(values) == 1:
        fits = np.add.reduceat(values[0].astype(float), starts) < LARGEST
        return Entries(keys[starts], np.where(fits, np.add.reduceat(values, starts, 1), LARGEST))
    merged = [merge.reduceat(row, starts) for merge, row in zip(_MERGES, values, strict=True)]
    return Entries(keys[starts], np.array(merged))


def add(total: Entries, more: Entries) -> Entries:
    """Merge two sets of entries. Usually they have the same keys, and `total` is then changed."""
    if total.keys is not more.keys and not np.array_equal(total.keys, more.keys):
        return combine([total, more])
    if len(total.values) == 1:
        np.minimum(total.values + more.values, LARGEST, out=total.values)
    else:
        for merge, row, other in zip(_MERGES, total.values, more.values, strict=True):
            merge(row, other, out=row)
    return total


def _join(entries: Sequence[Entries]) -> Entries:
    return Entries(*(np.concatenate(each, axis=-1) for each in zip(*entries, strict=True)))


class _Sums(SparseTable):
    """One column's entries: an open one for each port row, and those that have been closed."""

    def __init__(self, fields: int) -> None:
        super().__init__()
        self.keys = blank(0, np.int64)  # 0 where none is open
        self.values = blank(0, np.int64, fields)
        self.closed: list[Entries] = []

    def close(self, slots: Array) -> int:
        """Close the open entries in these slots, and return the bytes that they take."""
        slots = slots[self.keys[slots] > 0]
        if not len(slots):
            return 0
        self.closed.append(Entries(self.keys[slots], self.values[:, slots]))
        self.keys[slots] = self.values[:, slots] = 0
        return _size(self.closed[-1])


def _size(entries: Entries) -> int:
    return entries.keys.nbytes + entries.values.nbytes + 400


class SummaryBuffer:
    """The entries that are not yet stored. Each is stored with its column's checkpoint."""

    def __init__(self, table: PortTable) -> None:
        self._table = table
        self._sums: dict[Column, _Sums] = {}
        self._closed_bytes = 0

    def has_closed(self, column: Column) -> bool:
        sums = self._sums.get(summarised_as(column))
        return bool(sums and sums.closed)

    def add_increases(
        self, column: Column, rows: Array, parts: Array | int, times: Array, amounts: Array
    ) -> None:
        (total,), slots = self._open(column, 1, rows, parts, times)
        total[slots] = np.minimum(total[slots] + amounts, LARGEST)

    def add_values(
        self, column: Column, rows: Array, parts: Array | int, times: Array, values: Array
    ) -> None:
        (low, high, total, count), slots = self._open(column, 4, rows, parts, times)
        steps = np.rint(values * GAUGES[column.name]).clip(-_LARGEST_STEP, _LARGEST_STEP)
        steps, first = steps.astype(np.int64), count[slots] == 0
        low[slots] = np.where(first, steps, np.minimum(low[slots], steps))
        high[slots] = np.where(first, steps, np.maximum(high[slots], steps))
        total[slots] += steps
        count[slots] += 1

    def _open(
        self, column: Column, fields: int, rows: Array, parts: Array | int, times: Array
    ) -> tuple[Array, Array]:
        """Give each row an open entry for this time. Return the fields, and the rows' slots."""
        if (column := summarised_as(column)) not in self._sums:
            self._sums[column] = _Sums(fields)
        sums, ids = self._sums[column], self._table.id
        slots = sums.claim(rows)
        keys = (ids[rows] << PART_BITS | parts) << HOUR_BITS | (times / HOUR).astype(np.int64)
        before = sums.keys[slots]
        if (moved := keys != before).any():
            # If the database has long been unavailable, a port's entry goes on into the next hour.
            if self._closed_bytes >= MAX_CLOSED_BYTES:
                moved &= keys >> HOUR_BITS != before >> HOUR_BITS
            self._closed_bytes += sums.close(slots[moved])
            sums.keys[slots] = keys
        return sums.values, slots

    def take(self, column: Column, rows: Array | None) -> Entries | None:
        """Remove and return the entries of these port rows, or with None of all ports."""
        if not (sums := self._sums.get(column := summarised_as(column))):
            return None
        self._closed_bytes += sums.close(np.arange(sums.used) if rows is None else sums.slots(rows))
        if not sums.closed:
            return None
        self._closed_bytes -= sum(map(_size, sums.closed))
        entries, sums.closed = _join(sums.closed), []
        if rows is None:
            return entries
        own = np.isin(entries.keys >> PART_BITS + HOUR_BITS, self._table.id[rows])
        if not own.all():
            sums.closed = [Entries(entries.keys[~own], entries.values[:, ~own])]
            self._closed_bytes += _size(sums.closed[0])
        return Entries(entries.keys[own], entries.values[:, own]) if own.any() else None


def decode(data: bytes) -> Entries:
    steps, values = unpack_planes(data)
    return Entries(_keys(steps), values.array())


@lru_cache(maxsize=64)  # a block has the same ports from day to day
def _keys(steps: Planes) -> Array:
    keys: Array = steps.array().cumsum()
    keys.flags.writeable = False
    return keys


def write_summaries(
    connection: sa.Connection, fabric: str, column: Column, pieces: list[Entries]
) -> None:
    """Add the entries to those of their hours and days."""
    entries = _join(pieces)
    hours, keys = (entries.keys & (1 << HOUR_BITS) - 1) * HOUR, entries.keys >> HOUR_BITS
    for span in (HOUR, DAY):
        starts = hours // span * span
        for start in np.unique(starts).tolist():
            where = {"fabric": fabric, "span": span, "signal": column.name, "start": start}
            where["signal_index"] = stored_index(column)
            own = starts == start
            _add(connection, where, Entries(keys[own], entries.values[:, own]))


def _add(connection: sa.Connection, where: dict[str, object], new: Entries) -> None:
    touched = np.unique((new.keys >> PART_BITS) // BLOCK).tolist()
    stored = sa.select(summaries.c.data).filter_by(**where).where(summaries.c.block.in_(touched))
    keys, values = combine([*map(decode, connection.scalars(stored)), new])
    edges = np.searchsorted((keys >> PART_BITS) // BLOCK, [*touched, touched[-1] + 1])
    rows = [
        where | {"block": block, "data": pack((np.diff(keys[a:b], prepend=0), values[:, a:b]))}
        for block, a, b in zip(touched, edges[:-1], edges[1:], strict=True)
    ]
    upsert(connection, summaries, rows)
