"""Follow a job's traffic through a window, and find when it stopped or slowed."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.explain.periods import read_periods
from fabricmon.features.explain.scope import Scope
from fabricmon.storage.history.periods import MINUTE

IDLE_RATE = 5e5  # bytes a second for each NIC. Health checks and keep-alives stay below it
LEAST_HELD = 0.02  # of a period. A NIC that waits or pauses for less costs a job little
STOPPED = 0.05  # of the usual traffic
# A fall counts if it is beyond the job's own noise, within these limits.
LEAST_FALL, SURE_FALL = 0.1, 0.3
USUAL_PERIODS = 10
SLOW_PERIODS = 3  # a shorter fall is a dip
MAX_CHANGES = 12  # the deepest are examined


@dataclass(frozen=True)
class Change:
    """A fall of the traffic. Its cause came between `earliest` and `latest`."""

    kind: Literal["stopped", "slowed", "dipped"]
    at: float
    earliest: float
    latest: float
    before: float  # bytes a second
    after: float
    until: float | None  # when it was back to the usual, if ever

    @property
    def is_final(self) -> bool:
        return self.kind == "stopped" and self.until is None


class Traffic:
    """What the job's NICs did in each period. Periods in which few were watched are left out."""

    def __init__(self, connection: sa.Connection, scope: Scope) -> None:
        nics = scope.nics
        rows: list[tuple[float, ...]] = []
        by_rail = []
        names = [scope.ports[number].rail or "" for number in nics.tolist()]
        self.rails, rail_of = np.unique(names, return_inverse=True)
        # The highest rate that each port sent at, and what each NIC moved in the periods within
        # the window. Both are NaN for those that count no traffic.
        self.most_sent = np.full(scope.catalog.size, np.nan, np.float32)
        self.nic_bytes = np.full(len(nics), np.nan)
        # The periods in which a NIC held its peer back, with the share of time of each NIC.
        self.holding: list[tuple[float, float, Array]] = []
        for period in read_periods(connection, scope, scope.start, scope.end):
            moved = (period.at("sent", nics) + period.at("received", nics)) / 2
            held, holding = (np.fmax(period.at(name, nics), 0) for name in ("held", "holding"))
            if holding.max(initial=0) >= LEAST_HELD:
                self.holding.append((period.start, period.end, holding))
            if 2 * np.count_nonzero(known := ~np.isnan(moved)) < max(len(nics), 1):
                continue
            rate = moved[known].mean() * len(nics)
            rows.append((period.start, period.end, rate, held.mean(), held.max()))
            by_rail.append(np.bincount(rail_of, np.fmax(moved, 0), len(self.rails)))
            np.fmax(self.most_sent, period.of_ports("sent"), out=self.most_sent)
            if scope.start <= period.start and period.end <= scope.end:
                _add(self.nic_bytes, moved * period.span)
        self.starts, self.ends, self.rate, self.held, self.most_held = np.reshape(rows, (-1, 5)).T
        self.by_rail = np.reshape(by_rail, (len(rows), len(self.rails)))
        self._idle = IDLE_RATE * len(nics)
        self.busy = self.rate > self._idle
        # A period that the window cuts also has what ran before the job, or after it.
        self._whole = np.flatnonzero((self.starts >= scope.start) & (self.ends <= scope.end))
        self.got_going = bool(self.busy[self._whole].any())
        self.span = float((self.ends - self.starts).max(initial=MINUTE))  # of the longest period
        # A stop is spread over the time between two readings, and hosts are read out of step.
        self._stopping_periods = max(
            SLOW_PERIODS, math.ceil(2 * scope.nic_interval / self.span) + 1
        )
        falls = sorted(
            self._falls(), key=lambda each: (not each.is_final, each.after / each.before)
        )
        self.changes = sorted(falls[:MAX_CHANGES], key=lambda each: each.at)
        self.final_stop = next((each for each in self.changes if each.is_final), None)
        self.running = self._running(scope)

    def follow(self, main: "Traffic") -> None:
        """Take the job's course from its main fabric. That of a storage fabric says little."""
        self.changes, self.final_stop, self.running = main.changes, main.final_stop, main.running

    def _running(self, scope: Scope) -> tuple[float, float]:
        """Return the time in which the job needed the network: all of it, if it never sent."""
        if not self.got_going:
            return scope.start, scope.end
        busy = self._whole[self.busy[self._whole]]
        start = scope.start if busy[0] == self._whole[0] else self.starts[busy[0]]
        return float(start), self.final_stop.latest if self.final_stop else scope.end

    def during(self, start: float, end: float) -> Array:
        """Return which periods touch a window."""
        touching: Array = (self.starts < end) & (self.ends > start)
        return touching

    def _falls(self) -> Iterator[Change]:
        rate = self.rate[self._whole]
        since, index = 0, 1  # `since` is where the present level began
        while index < len(rate):
            latest = rate[max(since, index - USUAL_PERIODS) : index].tolist()
            if not (past := [each for each in latest if each > self._idle]):
                index += 1
                continue
            usual = statistics.median(past)
            noise = statistics.median(abs(each - usual) for each in past) / usual
            limit = usual * (1 - min(max(4 * noise, LEAST_FALL), SURE_FALL))
            if rate[index] >= limit:
                index += 1
                continue
            change, following = self._describe(rate, index, usual, limit)
            yield change
            since, index = index if change.kind == "slowed" else since, following

    def _describe(self, rate: Array, first: int, usual: float, limit: float) -> tuple[Change, int]:
        """Return the change that begins at an index, and the index from which to look further."""
        starts, ends = self.starts[self._whole], self.ends[self._whole]
        quiet = rate < max(STOPPED * usual, self._idle)
        at, earliest, last = starts[first], starts[first - 1], first
        kind: Literal["stopped", "slowed", "dipped"]
        if quiet[first : first + self._stopping_periods].any():
            kind, last = "stopped", first + int(quiet[first:].argmax())
            back = last + _count_leading(quiet[last:])
            spans = (ends - starts)[first:last]
            at += float(np.sum(np.minimum(rate[first:last] / usual, 1) * spans))
            after, following = 0.0, back + 1
        else:
            back = first + _count_leading(rate[first:] < limit)
            kind = "slowed" if back - first >= SLOW_PERIODS else "dipped"
            following = min(back, first + SLOW_PERIODS)
            after, last = float(np.median(rate[first:following])), min(first + 1, following - 1)
        until = float(starts[back]) if back < len(rate) else None
        return Change(kind, at, earliest, ends[last], usual, after, until), following


def _add(totals: Array, amounts: Array) -> None:
    """Add amounts in place. A total stays NaN until it gets an amount that is known."""
    np.fmax(totals, np.fmax(totals, 0) + amounts, out=totals)


def _count_leading(flags: Array) -> int:
    return len(flags) if flags.all() else int(flags.argmin())
