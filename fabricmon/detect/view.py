"""A fabric at one moment, as rules read it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fabricmon.detect.onsets import SPREADING_SECONDS, Onsets
from fabricmon.detect.stall_log import StallLog
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.pace import interval_of
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.fabric.view import FabricView

LONGEST_WAIT = 120.0


class View(FabricView):
    def __init__(
        self,
        fabric: Fabric,
        now: float,
        started: float = NEVER,
        onsets: Onsets | None = None,
        is_drained: Callable[[str], bool] = lambda host: False,
        stalls: StallLog | None = None,
    ) -> None:
        super().__init__(fabric, now)
        self.started = started  # nothing could be heard before this
        self.onsets = onsets or Onsets()
        self.is_drained = is_drained  # whether a host was taken out of service on purpose
        self.stalls = stalls or StallLog()

    def waves(self, kind: str, ports: list[Port]) -> dict[float, list[Port]]:
        """Group the ports that have a slowly spreading fault by when it began, earliest first."""
        gap = SPREADING_SECONDS + (self.interval(ports[0]) if ports else 0)
        return self.onsets.waves(kind, ports, self.now, gap)

    @cached_property
    def device_row(self) -> Array:
        """For each port, the row of its device's first port, which stands for the device."""

        def number() -> Array:
            rows = np.zeros(self.size, np.intp)
            for device in self.fabric.ports.devices:
                own = [port.row for port in device.ports]
                rows[own] = own[:1]
            return rows

        return self.fabric.cached("device rows", (self.fabric.layout, self.size), number)

    def device_max(self, values: Array) -> Array:
        """Return, for each port, the highest known value among its device's ports that are up."""
        highest = np.full(self.size, np.nan)
        np.fmax.at(highest, self.device_row, np.where(self.up, values, np.nan).astype(float))
        by_port: Array = highest[self.device_row]
        return by_port

    def device_sum(self, values: Array) -> Array:
        """Return, for each port, the sum over its device's cables. One NaN makes it unknown."""
        counted = np.where(self.table.is_cable, values, 0)
        by_port: Array = np.bincount(self.device_row, counted, self.size)[self.device_row]
        return by_port

    @cached_property
    def on_leaf(self) -> Array:
        """The ports of the switches that have hosts on them."""
        selected: Array = self.device_sum(self.far(self.table.on_host)) > 0
        return selected

    @cached_property
    def to_host(self) -> Array:
        """Whether traffic ends at a host: first what each port sends, then what it receives."""
        return np.array([self.far(self.table.on_host), self.table.on_host])

    @cached_property
    def trained_at(self) -> Array:
        """When each link was last known to be training, at either end."""
        return np.fmax(self.table.training_until, self.far(self.table.training_until))

    @cached_property
    def slowest_interval(self) -> float:
        """The longest time between two readings of any port, as far as rules wait for those."""
        return min(float(self.table.interval[self.fresh].max(initial=0)), LONGEST_WAIT)

    def last_read(self, *names: str) -> tuple[Array, Array]:
        """Return when each port's latest count of these signals was read, and at what interval.

        The port's own `heard` and `interval` may be those of another source.
        """
        read_at, interval = np.full(self.size, NEVER), np.zeros(self.size)
        for counter in self.counters(*names):
            until = counter.read(self.size, lambda each, at: each.until[at])
            fresh_until = counter.read(self.size, lambda each, at: each.fresh_until[at])
            newer = until > read_at
            read_at[newer], interval[newer] = (
                until[newer],
                interval_of(fresh_until[newer] - until[newer]),
            )
        return read_at, interval

    def total(self, seconds: float, *names: str) -> Array:
        """Return the largest of these signals' increases in the last `seconds`."""
        highest = np.full(self.size, np.nan)
        for counter in self.counters(*names):
            highest = np.fmax(highest, self.increase(counter, seconds))
        return highest

    def by_bucket(self, rows: Array, seconds: float, *names: str) -> tuple[Array, Array]:
        """Return the increases of the last `seconds`, and the time that each was counted over.

        There is a row for each 30 s, oldest first, and a column for each of `rows`. Of several
        signals, each port gives the one that rose most.
        """
        first, last = (int(time / MINUTE_BUCKET) for time in (self.now - seconds, self.now))
        numbers = np.arange(first, last + 1)
        amounts, weights = np.zeros((2, len(numbers), len(rows)), np.float32)
        for counter in self.counters(*names):
            window = counter.minutes
            assert window
            kept = (numbers <= window.newest) & (numbers > window.newest - window.count)
            cells = (numbers % window.count * window.capacity)[:, None] + window.slots(rows)
            own, spans = window.in_units(window.amount.take(cells)), window.weight.take(cells)
            own[~kept] = spans[~kept] = 0
            more = own.sum(0) >= amounts.sum(0)
            np.copyto(amounts, own, where=more)
            np.copyto(weights, spans, where=more)
        return amounts.astype(float), weights.astype(float)
