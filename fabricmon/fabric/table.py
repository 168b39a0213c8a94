"""Parallel arrays that grow together: the storage under every column of the fabric."""

import math
import mmap
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Index = Array | slice
NEVER = -np.inf
"""The time of something that has not happened."""
_OWN_PAGES_BYTES = 2**16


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
        extra = max(size, self.capacity * 33 // 32, 16) - self.capacity
        for name, array in self.arrays().items():
            grown = _allocate((*array.shape[:-1], self.capacity + extra), array.dtype)
            grown[..., : self.capacity], grown[..., self.capacity :] = array, array[..., :1]
            setattr(self, name, grown)
        self.capacity += extra

    def clear(self, position: int) -> None:
        for array in self.arrays().values():
            array[..., position] = array[..., 0]


class SlotMap:
    """Says which slot each port row has. It never changes, so tables can share one.

    Tables that are given the same rows, batch by batch, end up with the same map.
    """

    def __init__(self, slot_of_row: Array, used: int) -> None:
        self.slot_of_row = slot_of_row  # its last item is always 0, and stands for all later rows
        self.used = used  # slot 0 included
        self._extended: WeakValueDictionary[bytes, SlotMap] = WeakValueDictionary()

    def first(self, rows: int) -> Array:
        """Return the slot of each of the first `rows` rows, or 0 where a row has none."""
        known = self.slot_of_row
        if len(known) <= rows:
            known = self.slot_of_row = np.pad(known, (0, rows + 1 - len(known)))
        return known[:rows]

    def extended(self, rows: Array) -> "SlotMap":
        """Return the map that also gives these rows the next slots."""
        key = rows.astype(np.int32).tobytes()
        if not (new := self._extended.get(key)):
            missing = max(int(rows.max()) + 2 - len(self.slot_of_row), 0)
            new = SlotMap(np.pad(self.slot_of_row, (0, missing)), self.used + len(rows))
            new.slot_of_row[rows] = np.arange(self.used, new.used)
            self._extended[key] = new
        return new

    def only(self, kept: Array) -> "SlotMap":
        """Return the map that has only these slots, numbered anew."""
        if len(kept) == 1:
            return NO_SLOTS
        numbers = np.zeros(self.used, np.int32)
        numbers[kept] = np.arange(len(kept))
        return SlotMap(numbers[self.slot_of_row], len(kept))


NO_SLOTS = SlotMap(np.zeros(1, np.int32), 1)


class SparseTable(Table):
    """A table with slots only for the port rows that use it."""

    def __init__(self) -> None:
        self.map = NO_SLOTS

    @property
    def used(self) -> int:
        return self.map.used

    def slot_map(self, rows: int) -> Array:
        """Return the slot of each of the first `rows` rows, or 0 where a row has none."""
        return self.map.first(rows)

    def slots(self, rows: Array) -> Array:
        """Return the slots of these rows, or 0 where a row has none."""
        return self.map.slot_of_row.take(rows, mode="clip").astype(np.intp)

    def slot(self, row: int) -> int:
        slot_of_row = self.map.slot_of_row
        return int(slot_of_row[row]) if row < len(slot_of_row) else 0

    def read(self, rows: Array | int, figure: Callable[[Self, Index], Array]) -> Array:
        """Return a figure of these rows, or of so many rows from the first.

        `figure` works it out for some slots: for those that are asked for, or for all if that is
        less work.
        """
        slots = self.slot_map(rows) if isinstance(rows, int) else self.slots(rows)
        if slots.size < self.used:
            return figure(self, slots)
        values = figure(self, slice(self.used))
        if self.used == 1:
            return values.repeat(slots.size, axis=-1).reshape(*values.shape[:-1], *slots.shape)
        return values.take(slots, axis=-1)

    def claim(self, rows: Array) -> Array:
        """Return the slots of these distinct rows, and add those that are missing."""
        slots = self.slots(rows)
        if slots.all():
            return slots
        self.map = self.map.extended(rows[slots == 0])
        self.reserve(self.used)
        return self.slots(rows)

    def copy_rows(self, other: Self, rows: Array) -> None:
        """Give these rows the values that they have in a table with the same columns."""
        slots, theirs = self.claim(rows), other.slots(rows)
        for name, array in self.arrays().items():
            array[..., slots] = getattr(other, name)[..., theirs]

    def drop(self, rows: Array) -> None:
        """Give up the slots of these rows. The other rows get new slots."""
        if (slots := self.slots(rows)).any():
            kept = np.delete(np.arange(self.used), slots[slots > 0])
            for name, array in self.arrays().items():
                setattr(self, name, array.take(kept, axis=-1))
            self.map, self.capacity = self.map.only(kept), len(kept)

    def forget(self, row: int) -> None:
        if slot := self.slot(row):
            self.clear(slot)


def blank(value: Any, dtype: Any, depth: int | None = None) -> Array:
    """Return a new column that holds only its blank value."""
    return np.full((1,) if depth is None else (depth, 1), value, dtype)


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an empty array. A large one has its own pages, which go back to the system with it.

    On the heap, columns that grow in turn leave holes that come to a third of their size.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < _OWN_PAGES_BYTES or dtype.hasobject:
        return np.empty(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), dtype).reshape(shape)
