"""Gather the values of many ports into batches, and count each batch with NumPy."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import zip_longest

import numpy as np

from fabricmon.fabric.count import resets
from fabricmon.fabric.count.baselines import Samples
from fabricmon.fabric.count.columns import LINK_DOWNS, RX_BYTES, Column, Splitter
from fabricmon.fabric.count.counters import Counter, Increases
from fabricmon.fabric.ports import UP, DeviceSource
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.model.reading import PortReading, Reading

BATCH_PORTS = 8192  # enough to spread the fixed cost of each NumPy call


class Batch:
    """The values that one source gave for some ports. No port appears twice."""

    def __init__(self, source: str, rank: int) -> None:
        self.source, self.rank = source, rank
        self.rows: list[int] = []  # a port's place in this list is its position
        self.taken: set[int] = set()  # the same rows
        self.has_state: list[bool] = []  # by position
        self.down_times: list[tuple[float, ...]] = []  # by position
        self._values, self._saturated, self._wraps = Splitter(), _Flags(), _Flags()
        self._readings: list[tuple[int, float, float, bool]] = []

    def add(
        self, ports: dict[int, PortReading], time: float, interval: float, restarted: bool
    ) -> None:
        """Add the ports of one reading, given by row."""
        self.rows += ports
        self.taken.update(ports)
        self._readings.append((len(ports), time, interval, restarted))
        for position, port in enumerate(ports.values(), self._values.size):
            if port.saturated:
                self._saturated.add(port.saturated, position)
            if port.wraps:
                self._wraps.add(port.wraps, position)
            self.has_state.append(port.state is not None)
            self.down_times.append(port.down_times)
        self._values.add([port.values for port in ports.values()])

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """Each port's row, time, interval and whether it has restarted. Add no more ports after."""
        sizes, *by_reading = zip(*self._readings, strict=True)
        return np.array(self.rows), *(np.repeat(each, sizes) for each in by_reading)

    def count(
        self, fabric: Fabric, on_cleared: Callable[[Array, Array], None]
    ) -> Iterator[Increases]:
        """Update the gauges and counters, and yield each counter's increases.

        Link downs come first, and the caller must record them before it asks for more: they say
        which errors came from a link that was training. For the same reason `on_cleared` is told
        beforehand of the rows and times at which the traffic counter seems to have started again.
        """
        counters = list(self._split(fabric))
        for counter, samples in counters:
            if counter.column == RX_BYTES:
                cleared = counter.baselines(self.source).has_halved(samples)
                on_cleared(samples.rows[cleared], samples.times[cleared])
        columns = [(counter.baselines(self.source), samples) for counter, samples in counters]
        for number, samples in resets.screen(columns, len(self.rows)):
            counter = counters[number][0]
            yield counter.observe(self.source, self.rank, samples, fabric.table.training_until)

    def _split(self, fabric: Fabric) -> Iterator[tuple[Counter, Samples]]:
        """Update the gauges, and yield the samples of each counter."""
        rows, *rest = self.arrays
        everyone = rows, *rest, fabric.table.best_speed_bps[rows], fabric.table.state[rows] <= UP
        size, columns = len(rows), self._values.columns()
        if self._values.refused:
            fabric.refused["bad_value"] += self._values.refused
        for column in sorted(columns, key=lambda column: column != LINK_DOWNS):
            where, values = columns[column]
            in_order = len(where) == size and bool((where[1:] > where[:-1]).all())
            own = everyone if in_order else [array[where] for array in everyone]
            rows, times, interval, restarted, speed, up = own
            if column.signal.kind == "gauge":
                new = fabric.gauge(column).observe(rows, times, values, interval, up)
                fabric.observer.measured(column, rows[new], times[new], values[new])
            else:
                flags = (each.of(column, size)[where] for each in (self._saturated, self._wraps))
                samples = Samples(rows, where, times, values, interval, speed, restarted, *flags)
                yield fabric.counter(column), samples


class BatchQueue:
    """The batches that wait to be counted: a list for each source and rank."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, int], list[Batch]] = defaultdict(list)
        self._latest: dict[DeviceSource, int] = {}  # the batch that has its latest reading
        self._ports = 0

    def add(
        self, source: DeviceSource, reading: Reading, ports: dict[int, PortReading], restarted: bool
    ) -> bool:
        """Add the ports of one reading. Return whether enough now wait to be counted."""
        # A port's next sample goes into a later batch, since a batch takes each port once.
        queue, number = self._queues[reading.source, reading.rank], self._latest.get(source, 0)
        while number < len(queue) and not queue[number].taken.isdisjoint(ports):
            number += 1
        if number == len(queue):
            queue.append(Batch(reading.source, reading.rank))
        self._latest[source] = number
        queue[number].add(ports, reading.time, source.interval, restarted)
        self._ports += len(ports)
        return len(queue[0].rows) >= BATCH_PORTS or self._ports >= 8 * BATCH_PORTS

    def holds(self, row: int) -> bool:
        return any(row in batch.taken for queue in self._queues.values() for batch in queue)

    def __iter__(self) -> Iterator[Batch]:
        """Yield the first batch of each source, then the second, and so on."""
        for batches in zip_longest(*self._queues.values()):
            yield from (batch for batch in batches if batch and batch.rows)


class _Flags:
    """The ports of a batch that list a signal under `saturated`, or under `wraps`."""

    def __init__(self) -> None:
        self._positions: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def add(self, names: tuple[str, ...], position: int) -> None:
        self._positions[tuple(names)].append(position)

    def of(self, column: Column, size: int) -> Array:
        flags = np.zeros(size, bool)
        for names, positions in self._positions.items():
            if column.name in names:
                flags[positions] = True
        return flags
