"""Gather the values of many ports into batches, and count each batch with NumPy."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from fabricmon.collect.packed_values import PackedReading
from fabricmon.fabric.count import resets
from fabricmon.fabric.count.baselines import FASTEST_BPS, Samples
from fabricmon.fabric.count.columns import LINK_DOWNS, RX_BYTES, Column, Splitter
from fabricmon.fabric.count.counters import NO_ROLE, OWNER, ZERO
from fabricmon.fabric.count.idle import settle_idle
from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.ports import UP, DeviceSource
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.model.reading import PortReading, PortState, Reading

BATCH_PORTS = 16384  # enough to spread the fixed cost of each NumPy call
MAX_WAITING_PORTS = 65536  # in all batches together


class Details(NamedTuple):
    """Some fields of `PortReading`, each for all the ports of a batch."""

    state: Sequence[PortState | None]
    down_times: Sequence[tuple[float, ...]]
    saturated: Sequence[tuple[str, ...]]
    wraps: Sequence[tuple[str, ...]]


_details_of = attrgetter(*Details._fields)


class Batch:
    """The values that one source gave for some ports. No port appears twice."""

    def __init__(self, source: str, rank: int) -> None:
        self.source, self.rank = source, rank
        self.rows: list[int] = []  # a port's place in this list is its position
        self.taken: set[int] = set()  # the same rows
        self._values = Splitter()
        self._details: list[tuple[Any, ...]] = []  # by position
        self._readings: list[tuple[int, float, float, bool]] = []

    def add(
        self, ports: dict[int, PortReading], reading: Reading, interval: float, restarted: bool
    ) -> None:
        """Add the ports of one reading, given by row."""
        self.rows += ports
        self.taken.update(ports)
        self._readings.append((len(ports), reading.time, interval, restarted))
        self._details += map(_details_of, ports.values())
        if not isinstance(reading, PackedReading):
            self._values.add(port.values for port in ports.values())
        elif len(ports) == len(reading.ports):
            self._values.add_packed(reading)
        else:  # a port was refused, or has two names
            kept = set(map(id, ports.values()))
            pairs = zip(reading.ports, reading.unpacked().ports, strict=True)
            self._values.add(port.values for packed, port in pairs if id(packed) in kept)

    @cached_property
    def details(self) -> Details:
        """What each port has beside its values, by position. Add no more ports after."""
        return Details(*zip(*self._details, strict=True))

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
        source, training_until = self.source, fabric.table.training_until
        zeros = self._zeros(fabric)
        given = dict(self._split(fabric, zeros))
        if samples := given.get(RX_BYTES):
            cleared = fabric.counter(RX_BYTES).totals.baselines(source).has_halved(samples)
            on_cleared(samples.rows[cleared], samples.times[cleared])
        read_zero, roles = settle_idle(fabric, source, self.rank, zeros.rows, given)
        counted = [(Column(ZERO.name), fabric.zeros[source], zeros.only(read_zero))]
        for column, samples in given.items():
            if column not in roles:
                counted.append((column, fabric.counter(column).totals, samples))
            elif not roles[column].all():
                awake = samples.only(roles[column][samples.positions] == NO_ROLE)
                counted.append((column, fabric.counter(column).totals, awake))
        columns = [(totals.baselines(source), samples) for _, totals, samples in counted]
        for number, samples in resets.screen(columns, len(self.rows)):
            column, totals, _ = counted[number]
            increases = totals.observe(column, source, self.rank, samples, training_until)
            if totals.signal is ZERO:
                for column, own in roles.items():
                    yield increases.only(own[increases.positions] == OWNER, column)
            else:
                yield increases

    def _zeros(self, fabric: Fabric) -> Samples:
        """Return the samples of a counter that is zero on every port."""
        rows, times, interval, restarted = self.arrays
        size, speed = len(rows), fabric.table.best_speed_bps[rows]
        speed = np.where(speed > 0, speed, FASTEST_BPS)
        values, unset = np.zeros(size, np.uint64), np.zeros(size, bool)
        return Samples(
            rows, np.arange(size), times, values, interval, speed, restarted, unset, unset
        )

    def _split(self, fabric: Fabric, zeros: Samples) -> Iterator[tuple[Column, Samples]]:
        """Update the gauges, and yield the samples of each counter."""
        rows, *rest = self.arrays
        everyone = rows, *rest, zeros.speed_bps, fabric.table.state[rows] <= UP
        size, columns = len(rows), self._values.columns()
        saturated, wraps = _Flags(self.details.saturated), _Flags(self.details.wraps)
        if self._values.refused:
            fabric.refused["bad_value"] += self._values.refused
        for column in sorted(columns, key=lambda column: column != LINK_DOWNS):
            where, values = columns[column]
            in_order = len(where) == size and bool((where[1:] > where[:-1]).all())
            own = everyone if in_order else [each[where] for each in everyone]
            rows, times, interval, restarted, speed, up = own
            if column.signal.kind == "gauge":
                new = fabric.gauge(column).observe(rows, times, values, interval, up)
                fabric.observer.measured(column, rows[new], times[new], values[new])
            else:
                flags = (
                    each.of(column) if in_order else each.of(column)[where]
                    for each in (saturated, wraps)
                )
                samples = Samples(rows, where, times, values, interval, speed, restarted, *flags)
                yield column, samples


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
        queue[number].add(ports, reading, source.interval, restarted)
        self._ports += len(ports)
        return len(queue[0].rows) >= BATCH_PORTS or self._ports >= MAX_WAITING_PORTS

    def holds(self, row: int) -> bool:
        return any(row in batch.taken for queue in self._queues.values() for batch in queue)

    def __iter__(self) -> Iterator[Batch]:
        """Yield the first batch of each source, then the second, and so on."""
        for batches in zip_longest(*self._queues.values()):
            yield from (batch for batch in batches if batch and batch.rows)


class _Flags:
    """The ports of a batch that list a signal under `saturated`, or under `wraps`."""

    def __init__(self, lists: Sequence[tuple[str, ...]]) -> None:
        numbers: dict[tuple[str, ...], int] = defaultdict(count().__next__)
        listed = lists if any(lists) else [()]
        self._numbers = np.fromiter(map(numbers.__getitem__, map(tuple, listed)), np.intp)
        self._lists, self._none = list(numbers), np.zeros(len(lists), bool)

    def of(self, column: Column) -> Array:
        listed = [column.name in names for names in self._lists]
        return np.array(listed)[self._numbers] if any(listed) else self._none
