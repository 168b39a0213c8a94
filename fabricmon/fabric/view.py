"""A fabric at one moment, as arrays by port row. NaN means unknown."""

import copy
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.gauges import Gauge
from fabricmon.fabric.count.totals import RECENT_SAMPLES, Totals
from fabricmon.fabric.ports import UP, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array, Index

T = TypeVar("T")


class FabricView:
    def __init__(self, fabric: Fabric, now: float) -> None:
        self.fabric, self.now = fabric, now
        self.table, self.rails = fabric.table, fabric.rails
        self.size = fabric.table.capacity
        self._scope: Array | None = None  # the rows that `ports` is limited to
        self._whole: FabricView | None = None  # the view that this one was narrowed from
        self._results: dict[Hashable, Any] = {}

    def once(self, work: Callable[..., T], *args: Hashable) -> T:
        """Return `work(view, *args)`, which is computed only once for this view."""
        if (work, args) not in self._results:
            self._results[work, args] = work(self._whole or self, *args)
        result: T = self._results[work, args]
        return result

    def ports(self, mask: Array) -> list[Port]:
        return self.fabric.ports.at(np.flatnonzero(self.in_scope(mask)))

    def narrowed(self, rows: Array) -> Self:
        """Return a view whose `ports` lists only these rows. Its figures still cover all ports."""
        narrow = copy.copy(self)
        narrow._scope, narrow._whole = rows, self
        return narrow

    def in_scope(self, mask: Array) -> Array:
        return mask if self._scope is None else mask & self._scope

    def far(self, values: Array) -> Array:
        """Return the values at the other end of each port's link."""
        at_peer: Array = values.take(self.table.peer, axis=-1)
        return at_peer

    @cached_property
    def fresh(self) -> Array:
        return self.table.fresh_until >= self.now

    @cached_property
    def down(self) -> Array:
        """Ports whose link is known to be down, at either end."""
        own = self.fresh & (self.table.state > UP)
        down: Array = own | self.far(own)
        return down

    @cached_property
    def up(self) -> Array:
        """Physical ports whose link is not known to be down."""
        up: Array = self.table.is_cable & ~self.down
        return up

    @cached_property
    def speed_bps(self) -> Array:
        own = self.table.speed_bps
        return np.where(np.isnan(own), self.far(own), own)

    def interval(self, port: Port) -> float:
        """Return the time between readings at the slower of the link's watched ends."""
        watched = [end for end in port.ends if self.table.heard[end.row] > NEVER] or [port]
        return float(max(self.table.interval[end.row] for end in watched))

    def counters(self, *names: str) -> list[Counter]:
        counters = self.fabric.counters
        if (key := (names, len(counters))) not in self._results:  # a scrape may outlast a new one
            self._results[key] = [each for column, each in counters.items() if column.name in names]
        return list(self._results[key])

    def gauges(self, name: str) -> list[Gauge]:
        named = [gauge for column, gauge in self.fabric.gauges.items() if column.name == name]
        return sorted(named, key=lambda gauge: gauge.column)

    def recent(self, *names: str) -> Array:
        """Return the latest rates, newest first. Each is the highest of these signals' rates."""
        highest = np.full((RECENT_SAMPLES, self.size), np.nan, np.float32)
        for counter in self.counters(*names):
            np.fmax(highest, counter.read(self.size, self._fresh_rates), out=highest)
        return highest

    def _fresh_rates(self, totals: Totals, slots: Index) -> Array:
        return np.where(totals.fresh_until[slots] >= self.now, totals.rates[:, slots], np.nan)

    def current(self, counter: Counter) -> Array:
        """Return the ports on which the counter is fresh and not saturated."""
        return counter.read(
            self.size, lambda each, at: (each.fresh_until[at] >= self.now) & ~each.saturated[at]
        )

    def increase(self, counter: Counter, seconds: float) -> Array:
        """Sum the last `seconds`, rounded up to whole buckets, leaving out gaps and training."""
        window = counter.minutes
        if window and counter.hours and seconds > window.width * (window.count - 1):
            window = counter.hours
        assert window
        amount, _ = window.sums(self.now - seconds, self.size)
        return np.where(self.current(counter), amount, np.nan)

    def mean_rate(self, seconds: float, *names: str) -> Array:
        """Return the highest of these signals' mean rates."""
        highest = np.full(self.size, np.nan)
        for counter in self.counters(*names):
            assert counter.minutes
            amount, time = counter.minutes.sums(self.now - seconds, self.size)
            steady = counter.column.signal.steady
            span = np.where(time > 0, time, np.nan) if steady else np.maximum(time, seconds)
            highest = np.fmax(highest, np.where(self.current(counter), amount / span, np.nan))
        return highest

    def seconds_above(self, rates: Array, seconds: float, *names: str) -> Array:
        """Return how long, in the last `seconds`, one of the signals was at or above `rates`."""
        longest = np.zeros(self.size)
        for counter in self.counters(*names):
            assert counter.minutes
            above = counter.minutes.weight_above(self.now - seconds, rates)
            longest = np.maximum(longest, above * self.current(counter))
        return longest

    def lanes(self, name: str, field: str = "value") -> Array:
        """Return a gauge's `value`, `previous`, `usual` or `time`, with a row for each lane."""
        rows = [
            np.where(gauge.fresh_until >= self.now, getattr(gauge, field), np.nan)[
                gauge.slot_map(self.size)
            ]
            for gauge in self.gauges(name)
        ]
        return np.array(rows) if rows else np.full((1, self.size), np.nan)

    def gauge(self, name: str, field: str = "value") -> Array:
        values: Array = self.lanes(name, field)[0]
        return values

    def knows(self, port: Port, signal: str | None) -> bool:
        """Return whether the signal has fresh data. `None` asks about the port's state."""
        if signal is None:
            return bool(self.fresh[port.row])
        for counter in self.counters(signal):
            count = counter.at(port.row)
            if count.fresh_until >= self.now and not math.isnan(count.rate):
                return True
        return any(g.fresh_until[g.slot(port.row)] >= self.now for g in self.gauges(signal))


def median_known(values: Array, axis: int) -> Array:
    """Return the upper median without NaN. `np.nanmedian` is slow, and warns if all are NaN."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    middle = np.expand_dims((~np.isnan(values)).sum(axis) // 2, axis)
    return np.take_along_axis(np.sort(values, axis), middle, axis).squeeze(axis)
