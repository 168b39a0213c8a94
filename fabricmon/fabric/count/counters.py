"""One counter column on all ports, at a cost that follows the ports on which it has moved.

Most counters of a port stay at zero. Their only state is when they were read, and that is the same
for all that one source reads together. Such a counter is idle: it keeps no state of its own, and
follows that source's `ZERO` column. It wakes, with a copy of that state, as soon as it differs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Totals
from fabricmon.fabric.table import NEVER, Array, Index, Table, blank
from fabricmon.model.signals import Signal

ZERO = Signal("zero", "counter", "error", "events", "A counter that never moves")


class Zeros(dict[str, Totals]):
    """The `ZERO` column of each source."""

    def __missing__(self, source: str) -> Totals:
        self[source] = Totals(ZERO)
        return self[source]


class Count(NamedTuple):
    """A counter's state on one port. `Totals` describes the fields."""

    total: int
    until: float
    fresh_until: float
    saturated: bool
    rate: float  # the latest


class Counter(Table):
    """Holds one counter of all ports, idle or not.

    Read it with `at` or `read`. In `totals`, an idle port looks like one without a reading.
    """

    def __init__(self, column: Column, zeros: Zeros) -> None:
        self.column, self._zeros = column, zeros
        self.totals = Totals(column.signal, column.index)  # of the ports on which it is not idle
        self.minutes, self.hours = self.totals.minutes, self.totals.hours
        # By row: 0, or one more than the position in `totals.sources` of the source it follows.
        self.follows = blank(0, np.uint8)

    @property
    def ports(self) -> int:
        """The number of ports that have this counter."""
        return self.totals.used - 1 + int(np.count_nonzero(self.follows))

    def at(self, row: int) -> Count:
        source = self._followed(row)
        own = self.totals if source is None else self._zeros[source]
        slot = own.slot(row)
        return Count(
            int(own.total[slot]),
            float(own.until[slot]),
            float(own.fresh_until[slot]),
            bool(own.saturated[slot]),
            float(own.rates[0, slot]),
        )

    def read_at(self, row: int, source: str) -> float:
        """Return when a source last read the counter on this port."""
        own = self._zeros[source] if self._followed(row) == source else self.totals
        baselines = own.baselines(source)
        return float(baselines.time[baselines.slot(row)])

    def read(self, rows: Array | int, figure: Callable[[Totals, Index], Array]) -> Array:
        """Return a figure of these port rows, or of so many rows from the first.

        `figure` works it out for some slots of a table.
        """
        values = self.totals.read(rows, figure)
        for source, idle in self.idle(rows).items():
            np.copyto(values, self._zeros[source].read(rows, figure), where=idle)
        return values

    def idle(self, rows: Array | int) -> dict[str, Array]:
        """Return, for each source that some of these rows follow, which those are."""
        if self.capacity == 1:
            return {}
        self.reserve(rows if isinstance(rows, int) else int(rows.max(initial=0)) + 1)
        follows = self.follows[:rows] if isinstance(rows, int) else self.follows[rows]
        masks = {name: follows == n for n, name in enumerate(self.totals.sources, 1)}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def settle(self, source: str, rows: Array, zero: Array) -> tuple[Array, Array]:
        """Decide where the counter is idle, before a source's reading of these rows is counted.

        `zero` selects the rows that read zero. Return a mask of the rows that are now idle, and
        the rows that have just become idle or woken.
        """
        number = self.totals.number_of(source) + 1
        if self.capacity == 1 and not zero.any():
            return zero, rows[:0]
        self.reserve(int(rows.max()) + 1)
        follows = self.follows[rows]
        idle = zero & (follows == number)
        if idle.all():
            return idle, rows[:0]
        woken = self.wake(rows[(follows > 0) & ~idle])
        new = np.flatnonzero(zero & (follows == 0))
        new = new[self._could_follow(source, rows[new])]
        self.follow(source, rows[new])
        idle[new] = True
        return idle, np.concatenate([woken, rows[new]])

    def follow(self, source: str, rows: Array) -> None:
        """Make the counter idle on these rows."""
        if len(rows):
            self.reserve(int(rows.max()) + 1)
            self.follows[rows] = self.totals.number_of(source) + 1
            self.totals.drop(rows)

    def wake(self, rows: Array) -> Array:
        """Give the counter its own state on these rows. Return those on which it was idle."""
        woken = [rows[:0]]
        for source, idle in self.idle(rows).items():
            self.totals.copy_from(self._zeros[source], source, rows[idle])
            self.follows[rows[idle]] = 0
            woken.append(rows[idle])
        return np.concatenate(woken)

    def forget_baselines(self, row: int, source: str | None) -> None:
        """Start afresh on a port, for one source or for all."""
        if source in (None, self._followed(row)):
            self.wake(np.array([row]))
        for name, baselines in self.totals.sources.items():
            if source in (None, name):
                baselines.forget(row)

    def forget(self, row: int) -> None:
        self.totals.forget(row)
        if row < self.capacity:
            self.clear(row)

    def _followed(self, row: int) -> str | None:
        number = self.follows[row] if row < self.capacity else 0
        return list(self.totals.sources)[number - 1] if number else None

    def _could_follow(self, source: str, rows: Array) -> Array:
        """Return the rows on which the counter has the state of the source's `ZERO` column."""
        own, zeros, same = self.totals, self._zeros[source], np.ones(len(rows), bool)
        for name, other in own.sources.items():
            if name != source:
                same &= other.time[other.slots(rows)] == NEVER
        if same.any():
            slots, ours, theirs = own.slots(rows), own.baselines(source), zeros.baselines(source)
            same &= (own.total[slots] == 0) & ~own.saturated[slots]
            same &= own.until[slots] == zeros.until[zeros.slots(rows)]
            slots = ours.slots(rows)
            same &= (ours.raw[slots] == 0) & (ours.falls.slots(rows) == 0)
            same &= ours.time[slots] == theirs.time[theirs.slots(rows)]
        return same
