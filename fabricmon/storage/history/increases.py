"""Buffer and store the exact, non-zero increases of error counters by minute, hour and day."""

from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.table import Array
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE, floor_to
from fabricmon.storage.history.summaries import LARGEST, stored_index
from fabricmon.storage.sql import Step, execute_many, insert, is_postgres
from fabricmon.storage.tables import increases

RESETS = "resets"
"""Stored like a signal: the readings that found one or more of a port's counters cleared."""
MAX_WAITING = 300_000

_Key = tuple[int, int, int, str, int]  # start, port id, part, signal and index


class _Increase(NamedTuple):
    amount: int
    across_gap: int
    first_at: float
    last_at: float


def _add(sums: dict[Any, _Increase], key: object, new: _Increase) -> None:
    if old := sums.get(key):
        new = _Increase(
            min(old.amount + new.amount, LARGEST),
            min(old.across_gap + new.across_gap, LARGEST),
            min(old.first_at, new.first_at),
            max(old.last_at, new.last_at),
        )
    sums[key] = new


class IncreaseBuffer:
    def __init__(self) -> None:
        self._minutes: dict[_Key, _Increase] = {}
        self._overflow: dict[tuple[int, int, str, int], _Increase] = {}  # keys without their minute

    def add(
        self,
        column: Column,
        ids: Array,
        parts: Array | int,
        times: Array,
        amounts: Array,
        gaps: Array,
    ) -> None:
        columns = (times, ids, np.broadcast_to(parts, ids.shape), amounts, amounts * gaps)
        minutes, signal, index = self._minutes, column.name, stored_index(column)
        for time, port, part, amount, gap in zip(*(c.tolist() for c in columns), strict=True):
            key = floor_to(time, MINUTE), port, part, signal, index
            if key in minutes or len(minutes) < MAX_WAITING:
                _add(minutes, key, _Increase(amount, gap, time, time))
            else:  # the database has long been unavailable: keep the total, as if across a gap
                _add(self._overflow, key[1:], _Increase(amount, amount, time, time))

    def drain(self, fabric: str) -> Step:
        minutes, overflow = self._minutes, self._overflow
        self._minutes, self._overflow = {}, {}
        for rest, each in overflow.items():
            start = floor_to(each.last_at, MINUTE)
            _add(minutes, (start, *rest), each._replace(first_at=each.last_at))
        return lambda connection: _write(connection, fabric, minutes)


def _write(connection: sa.Connection, fabric: str, minutes: dict[_Key, _Increase]) -> None:
    rows = []
    for span in (MINUTE, HOUR, DAY):
        sums: dict[_Key, _Increase] = {}
        for (start, *rest), each in minutes.items():
            _add(sums, (floor_to(start, span), *rest), each)
        rows += [(fabric, span, *key, *sums[key]) for key in sorted(sums)]
    new, old = insert(connection, increases), increases.c
    largest: sa.ColumnClause[int] = sa.literal_column(str(LARGEST))
    least = sa.func.least if is_postgres(connection) else sa.func.min
    greatest = sa.func.greatest if is_postgres(connection) else sa.func.max
    added = {n: least(old[n] + new.excluded[n], largest) for n in ("amount", "across_gap")}
    added["first_at"] = least(old.first_at, new.excluded.first_at)
    added["last_at"] = greatest(old.last_at, new.excluded.last_at)
    adding = new.on_conflict_do_update(index_elements=list(increases.primary_key), set_=added)
    execute_many(connection, adding, increases, rows)
