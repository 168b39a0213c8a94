"""Take the values of many ports into a fabric's columns at once."""

from collections import defaultdict

import numpy as np

from fabricmon.fabric.count import resets
from fabricmon.fabric.count.baselines import Samples
from fabricmon.fabric.count.columns import Column, Splitter
from fabricmon.fabric.count.counters import Counter, Increases
from fabricmon.fabric.health.limits import MAX_DROPS
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import UNKNOWN, UP
from fabricmon.fabric.record import downs
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.model.reading import PortReading, PortState

LINK_DOWNS = Column("link_downs")
CHUNK_PORTS = 256  # as objects, about what the processor's cache holds


class Batch:
    """Readings from one source, in which no port appears twice."""

    def __init__(self, source: str, rank: int) -> None:
        self.source, self.rank = source, rank
        self.rows: list[int] = []
        self.taken: set[int] = set()
        self._ports: list[PortReading] = []  # the latest ones, whose values are still objects
        self._values, self._saturated, self._wraps = Splitter(), _Flags(), _Flags()
        self._states: list[PortState | None] = []
        self._down_times: list[tuple[float, ...]] = []
        self._readings: list[tuple[int, float, float, bool]] = []

    def add(
        self,
        rows: list[int],
        ports: list[PortReading],
        time: float,
        interval: float,
        restarted: bool,
    ) -> None:
        self.rows += rows
        self.taken.update(rows)
        self._ports += ports
        self._readings.append((len(rows), time, interval, restarted))
        if len(self._ports) >= CHUNK_PORTS:
            self._digest()

    def _digest(self) -> None:
        ports, self._ports = self._ports, []
        self._saturated.add([port.saturated for port in ports], self._values.size)
        self._wraps.add([port.wraps for port in ports], self._values.size)
        self._states += [port.state for port in ports]
        self._down_times += [port.down_times for port in ports]
        self._values.add([port.values for port in ports])

    def apply(self, fabric: Fabric) -> None:
        if not self.rows:
            return
        self._digest()
        table, rows = fabric.table, np.array(self.rows)
        sizes, *per_reading = zip(*self._readings, strict=True)
        times, interval, restarted = (np.repeat(values, sizes) for values in per_reading)
        self._watch(fabric, rows, times, interval)

        columns = self._values.columns()
        if self._values.refused:
            fabric.refused["bad_value"] += self._values.refused
        speed, up = table.best_speed_bps[rows], table.state[rows] <= UP
        shared = (rows, times, interval, speed, restarted, up)
        counters: list[tuple[Counter, Samples]] = []
        # Link downs go first: they say which of the errors came from a link that was training.
        for column in sorted(columns, key=lambda column: column != LINK_DOWNS):
            where, values = columns[column]
            in_order = len(where) == len(rows) and bool((where[1:] > where[:-1]).all())
            its = shared if in_order else tuple(array[where] for array in shared)
            its_rows, its_times, its_interval, its_speed, its_restarted, its_up = its
            if column.signal.kind == "gauge":
                new = fabric.gauge(column).observe(
                    its_rows, its_times, values, its_interval, its_up
                )
                fabric.observer.measured(column, its_rows[new], its_times[new], values[new])
                continue
            flags = (each.of(column, len(rows))[where] for each in (self._saturated, self._wraps))
            samples = Samples(
                its_rows, where, its_times, values, its_interval, its_speed, its_restarted, *flags
            )
            counters.append((fabric.counter(column), samples))
        self._count(fabric, counters)

    def _count(self, fabric: Fabric, counters: list[tuple[Counter, Samples]]) -> None:
        columns = [(counter.baselines(self.source), samples) for counter, samples in counters]
        for number, samples in resets.screen(columns, len(self.rows)):
            counter = counters[number][0]
            counted = counter.observe(self.source, self.rank, samples, fabric.table.training_until)
            if counter.column == LINK_DOWNS:
                self._note_downs(fabric, counted)
            fabric.observer.counted(counted)

    def _watch(self, fabric: Fabric, rows: Array, times: Array, interval: Array) -> None:
        """A port is watched by whoever tells its state. A slow optics poll is no watch."""
        table = fabric.table
        tells_state = np.array([state is not None for state in self._states])
        watching = (tells_state | (table.state[rows] == UNKNOWN)) & (times > table.heard[rows])
        rows, times, interval = rows[watching], times[watching], interval[watching]
        patience = stale_after(interval)
        # The source's interval may have been unknown at its previous reading.
        lapsed = times - table.heard[rows] > patience
        if lapsed.any():
            ended = rows[lapsed & (table.heard[rows] > NEVER)]
            fabric.observer.watch_ended(ended, table.watched_since[ended], table.heard[ended])
            table.watched_since[rows[lapsed]] = times[lapsed]
        table.heard[rows], table.interval[rows] = times, interval
        table.fresh_until[rows] = times + patience

    def _note_downs(self, fabric: Fabric, counted: Increases) -> None:
        for n in np.flatnonzero(counted.amount):
            port = fabric.ports.by_row[counted.rows[n]]
            if port is None:
                continue
            start, end, count = (
                float(counted.start[n]),
                float(counted.end[n]),
                int(counted.amount[n]),
            )
            exact = self._down_times[counted.positions[n]]
            times = sorted(time for time in exact if start < time <= end)[-count:]
            unplaced = min(count, MAX_DROPS) - len(times)
            gap = bool(counted.gap[n]) and unplaced > 0
            # Drops that a restart caused are counted when the device is back.
            earliest = gap and not downs.is_excused(fabric, port, end)
            times = sorted(times + [start if earliest else end] * unplaced)
            downs.add_downs(fabric, port, times, count, gap)
            fabric.table.training_until[port.row] = end + downs.TRAINING_SECONDS


class _Flags:
    """Which ports of a batch list a signal, as under `saturated`."""

    def __init__(self) -> None:
        self._positions: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def add(self, lists: list[tuple[str, ...]], first: int) -> None:
        for position, names in enumerate(lists if any(lists) else (), first):
            if names:
                self._positions[tuple(names)].append(position)

    def of(self, column: Column, size: int) -> Array:
        flags = np.zeros(size, bool)
        for names, positions in self._positions.items():
            if column.name in names:
                flags[positions] = True
        return flags
