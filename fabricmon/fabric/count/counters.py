"""One counter column on all ports, at a cost that follows the ports on which it has moved.

Most counters of a port stay at zero. Their only state is when they were read, and that is the same
for all that one source reads together. Such a counter is idle: it keeps no state of its own, and
follows the `ZERO` column of each source that reads it. It wakes, with a copy of that state, as soon
as it differs, or before another source takes it over.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fabricmon.fabric.count.baselines import Samples
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Totals
from fabricmon.fabric.table import NEVER, Array, Index, Table, blank
from fabricmon.model.signals import Signal

ZERO = Signal("zero", "counter", "error", "events", "A counter that never moves")
# What a source is to a counter that is idle. `totals` says what an owner is.
NO_ROLE, OWNER, STANDBY = range(3)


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


class _Roles(Table):
    """Holds one source's role on each port row where a counter is idle."""

    def __init__(self) -> None:
        self.role = blank(NO_ROLE, np.int8)

    def of(self, rows: Array | int) -> Array:
        self.reserve(rows if isinstance(rows, int) else int(rows.max(initial=0)) + 1)
        roles: Array = self.role[:rows] if isinstance(rows, int) else self.role[rows]
        return roles

    def at(self, row: int) -> int:
        return int(self.role[row]) if row < self.capacity else NO_ROLE

    def set(self, rows: Array, role: int) -> None:
        self.reserve(int(rows.max(initial=0)) + 1)
        self.role[rows] = role


class Counter:
    """Holds one counter of all ports, idle or not.

    Read it with `at` or `read`. In `totals`, an idle port looks like one without a reading.
    """

    def __init__(self, column: Column, zeros: Zeros) -> None:
        self.column, self._zeros = column, zeros
        self.totals = Totals(column.signal, column.index)  # of the ports on which it is not idle
        self.minutes, self.hours = self.totals.minutes, self.totals.hours
        self._roles: dict[str, _Roles] = {}  # by source

    @property
    def ports(self) -> int:
        """The number of ports that have this counter."""
        idle = (np.count_nonzero(each.role == OWNER) for each in self._roles.values())
        return self.totals.used - 1 + int(sum(idle))

    def at(self, row: int) -> Count:
        owners = (self._zeros[name] for name in self._roles if self._role_at(row, name) == OWNER)
        own = next(owners, self.totals)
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
        own = self._zeros[source] if self._role_at(row, source) else self.totals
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

    def idle(self, rows: Array | int, role: int = OWNER) -> dict[str, Array]:
        """Return, for each source that has this role on some of these rows, which those are."""
        masks = {name: each.of(rows) == role for name, each in self._roles.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def roles(self, source: str, rows: Array) -> Array:
        """Return a source's role on each of these rows."""
        known = self._roles.get(source)
        return known.of(rows) if known else np.zeros(len(rows), np.int8)

    def settle(self, source: str, rank: int, samples: Samples, zero: Array) -> Array:
        """Decide where the counter is idle, before a source's samples are counted.

        `zero` selects the samples that are zero. Return the rows that have become idle or woken.
        """
        rows, roles = samples.rows, self.roles(source, samples.rows)
        stays = zero & (roles != NO_ROLE)
        if (on_standby := roles == STANDBY).any():
            for owner, idle in self.idle(rows).items():
                stays &= ~(idle & on_standby & self._zeros[owner].could_take_over(rank, samples))
        if stays.all():
            return rows[:0]
        woken = self.wake(rows[~stays])
        new = rows[zero & ~stays]
        if not len(new):
            return woken
        new = new[self._could_follow(source, new)]
        if len(new):
            sources = self.totals.sources.items()
            readers = {name: new[each.time[each.slots(new)] > NEVER] for name, each in sources}
            self.make_idle({source: new}, standby=readers)
        return np.concatenate([woken, new])

    def make_idle(self, owners: dict[str, Array], standby: dict[str, Array]) -> None:
        """Make the counter idle on the rows of these owners. Other sources may be on standby."""
        for rows in owners.values():
            self.totals.drop(rows)
            self._end_roles(rows)
        for role, by_source in ((STANDBY, standby), (OWNER, owners)):
            for source, rows in by_source.items():
                self._roles.setdefault(source, _Roles()).set(rows, role)

    def wake(self, rows: Array) -> Array:
        """Give the counter its own state on these rows. Return those on which it was idle."""
        totals, woken = self.totals, [rows[:0]]
        for source, idle in self.idle(rows).items():
            totals.copy_rows(self._zeros[source], rows[idle])
            totals.owner[totals.slots(rows[idle])] = totals.number_of(source)
            woken.append(rows[idle])
        for source, roles in self._roles.items():
            if len(own := rows[roles.of(rows) != NO_ROLE]):
                totals.baselines(source).copy_rows(self._zeros[source].baselines(source), own)
                roles.set(own, NO_ROLE)
        return np.concatenate(woken)

    def forget_baselines(self, row: int, source: str | None) -> None:
        """Start afresh on a port, for one source or for all."""
        if source is None or self._role_at(row, source):
            self.wake(np.array([row]))
        for name, baselines in self.totals.sources.items():
            if source in (None, name):
                baselines.forget(row)

    def forget(self, row: int) -> None:
        self.totals.forget(row)
        self._end_roles(np.array([row]))

    def _role_at(self, row: int, source: str) -> int:
        return self._roles[source].at(row) if source in self._roles else NO_ROLE

    def _end_roles(self, rows: Array) -> None:
        for each in self._roles.values():
            each.set(rows, NO_ROLE)

    def _could_follow(self, source: str, rows: Array) -> Array:
        """Return the rows on which the counter has the state of its sources' `ZERO` columns."""
        own, zeros, number = self.totals, self._zeros[source], self.totals.number_of(source)
        slots = own.slots(rows)
        same: Array = (own.total[slots] == 0) & ~own.saturated[slots]
        same &= (own.owner[slots] == number) | (own.until[slots] == NEVER)
        same &= own.until[slots] == zeros.until[zeros.slots(rows)]
        for name, ours in own.sources.items():
            slots, theirs = ours.slots(rows), self._zeros[name].baselines(name)
            in_step = (ours.raw[slots] == 0) & (ours.tally[slots] == 0)
            in_step &= ours.time[slots] == theirs.time[theirs.slots(rows)]
            in_step &= ours.falls.slots(rows) == 0
            same &= in_step if name == source else in_step | (ours.time[slots] == NEVER)
        return same
