"""Parallel arrays that grow together: the storage under every column of the fabric."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NEVER = -np.inf
"""The time of something that has not happened."""


class Table:
    """A set of arrays that grow together. Each public array is a column, along its last axis.

    Position 0 is never written. It holds each column's blank value, so looking up "no port" gives
    "unknown" without a special case.
    """

    capacity = 1

    def arrays(self) -> dict[str, Array]:
        return {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and not name.startswith("_")
        }

    def reserve(self, size: int) -> None:
        if size <= self.capacity:
            return
        extra = max(size, self.capacity * 9 // 8, 16) - self.capacity
        for name, array in self.arrays().items():
            blanks = np.repeat(array[..., :1], extra, axis=-1)
            setattr(self, name, np.concatenate([array, blanks], axis=-1))
        self.capacity += extra

    def clear(self, position: int) -> None:
        for array in self.arrays().values():
            array[..., position] = array[..., 0]


class SparseTable(Table):
    """A table with slots only for the port rows that use it."""

    def __init__(self) -> None:
        self.used = 1
        # Its last item is always 0, and stands for all later rows.
        self._slot_of_row: Array = np.zeros(1, np.int32)

    def slot_map(self, rows: int) -> Array:
        """Return the slot of each of the first `rows` rows, or 0 where a row has none."""
        if self.used == 1:  # most tables of windows and falls stay empty, and need no map
            return np.zeros(rows, np.int32)
        self._map_rows(rows)
        return self._slot_of_row[:rows]

    def _map_rows(self, rows: int) -> None:
        if (missing := rows + 1 - len(self._slot_of_row)) > 0:
            self._slot_of_row = np.concatenate([self._slot_of_row, np.zeros(missing, np.int32)])

    def slots(self, rows: Array) -> Array:
        """Return the slots of these rows, or 0 where a row has none."""
        return self._slot_of_row.take(rows, mode="clip").astype(np.intp)

    def slot(self, row: int) -> int:
        return int(self._slot_of_row[row]) if row < len(self._slot_of_row) else 0

    def claim(self, rows: Array) -> Array:
        """Return the slots of these distinct rows, and add those that are missing."""
        slots = self.slots(rows)
        if not slots.all():
            self._map_rows(int(rows.max()) + 1)
            new = slots == 0
            count = int(new.sum())
            slots[new] = self._slot_of_row[rows[new]] = np.arange(self.used, self.used + count)
            self.used += count
            self.reserve(self.used)
        return slots

    def forget(self, row: int) -> None:
        if slot := self.slot(row):
            self.clear(slot)


def blank(value: Any, dtype: Any, depth: int | None = None) -> Array:
    """Return a new column that holds only its blank value."""
    return np.full((1,) if depth is None else (depth, 1), value, dtype)
