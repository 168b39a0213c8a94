"""Recent history of one column, in a ring of equal time buckets."""

import numpy as np

from fabricmon.fabric.table import Array, SparseTable, blank
from fabricmon.model.signals import FIRST_TAIL_BIN, Signal

MINUTE_BUCKET = 30.0
MINUTES_KEPT = 26 * MINUTE_BUCKET  # in seconds, beside the bucket that is being filled
_MINUTE_BUCKETS = round(MINUTES_KEPT / MINUTE_BUCKET) + 1
# A float16 then holds a single frame or packet, and also a quarter of an hour at line rate.
_CONGESTION_UNITS = {"seconds": 1.0, "frames": 2.0**24, "packets": 2.0**24, "ticks": 2.0**28}


class Window(SparseTable):
    """A ring of time buckets. Each sums amounts and weights, whose ratio is a rate or a mean."""

    unit = 1.0  # of `amount`

    def __init__(self, width: float, count: int) -> None:
        super().__init__()
        self.width, self.count = width, count
        self.newest = 0  # the number of the latest bucket since the epoch
        self.amount = blank(0, np.float32, count)
        self.weight = blank(0, np.float32, count)

    def add(self, rows: Array, times: Array, amounts: Array, weights: Array) -> None:
        kept, cells = self._cells(rows, times)
        for array, more in ((self.amount, amounts[kept] / self.unit), (self.weight, weights[kept])):
            flat = array.reshape(-1)
            flat[cells] = np.minimum(flat[cells] + more, np.finfo(array.dtype).max)

    def in_units(self, stored: Array) -> Array:
        """Return the amounts that some items of `amount` stand for."""
        return np.multiply(stored, self.unit, dtype=np.float32)

    def _cells(self, rows: Array, times: Array) -> tuple[Array | slice, Array]:
        """Turn the ring to the newest time. Return the samples that it holds, and their cells."""
        numbers = (times / self.width).astype(np.intp)
        self._advance(int(numbers.max(initial=0)))
        kept: Array | slice = slice(None)
        if numbers.min(initial=self.newest) <= self.newest - self.count:
            kept = numbers > self.newest - self.count
        slots = self.claim(rows[kept])
        return kept, numbers[kept] % self.count * self.capacity + slots

    def _advance(self, number: int) -> None:
        for reused in range(max(self.newest, number - self.count) + 1, number + 1):
            for array in self.arrays().values():
                array[reused % self.count] = 0
        self.newest = max(self.newest, number)

    def numbers(self, since: float) -> Array:
        """Return the numbers of the buckets from `since` on, oldest first."""
        first = max(int(since / self.width), self.newest - self.count + 1)
        return np.arange(first, self.newest + 1)

    def sums(self, since: float, rows: int) -> tuple[Array, Array]:
        """Return each port's total amount and total weight from `since` on."""
        amount, weight = np.zeros(self.used), np.zeros(self.used)
        for position in self.numbers(since) % self.count:
            amount += self.amount[position, : self.used]
            weight += self.weight[position, : self.used]
        slots = self.slot_map(rows)
        return (amount * self.unit)[slots], weight[slots]

    def amounts_since(self, rows: Array, since: Array) -> Array:
        """Return the total amount of the ports at these rows, each from its own time on."""
        numbers = self.numbers(0)[:, None]
        amounts = self.in_units(self.amount[numbers % self.count, self.slots(rows)])
        total: Array = amounts.sum(0, float, where=numbers >= since // self.width)
        return total

    def weight_above(self, since: float, limits: Array) -> Array:
        """Return, for each port, the weight of the buckets whose mean reaches its limit."""
        slots = self.slot_map(len(limits))
        limit = np.full(self.capacity, np.inf, np.float32)
        limit[slots] = limits
        total = np.zeros(self.capacity, np.float32)
        with np.errstate(invalid="ignore"):
            for position in self.numbers(since) % self.count:
                weight = self.weight[position].astype(np.float32, copy=False)
                total += weight * (self.in_units(self.amount[position]) >= limit * weight)
        by_port: Array = total[slots]
        return by_port

    def buckets(self, row: int, since: float) -> tuple[Array, Array, Array]:
        """Return the start times, amounts and weights of one port's buckets."""
        numbers, slot = self.numbers(since), self.slot(row)
        positions = numbers % self.count
        amounts, weights = self.in_units(self.amount[positions, slot]), self.weight[positions, slot]
        return numbers * self.width, amounts, weights.astype(np.float32)


class BurstWindow(Window):
    """The window of a counter that mostly stands still. Its weights are the time that it moved."""

    def __init__(self, width: float, count: int) -> None:
        super().__init__(width, count)
        self.still = blank(False, bool, count)  # a reading showed that it had not moved

    def note_still(self, rows: Array, times: Array) -> None:
        _, cells = self._cells(rows, times)
        self.still.reshape(-1)[cells] = True

    def buckets_read(self, row: int, since: float) -> tuple[Array, Array, Array]:
        """Return one port's start times and amounts, and the seconds that its readings covered."""
        starts, amounts, weights = self.buckets(row, since)
        still = self.still[self.numbers(since) % self.count, self.slot(row)]
        return starts, amounts, np.maximum(weights, still * self.width)


class CongestionWindow(BurstWindow):
    """The window of a pause or mark counter, which moves on every busy port.

    It takes half the memory, and is right to about a thousandth. `unit` fits it to the signal.
    """

    def __init__(self, width: float, count: int, unit: float) -> None:
        super().__init__(width, count)
        self.unit = unit
        self.amount, self.weight = blank(0, np.float16, count), blank(0, np.float16, count)


class GaugeWindow(Window):
    """The window of a gauge, for charts. A bucket has a mean in whole steps, and a count."""

    def __init__(self, width: float, count: int, unit: float) -> None:
        super().__init__(width, count)
        self.unit = unit
        self.amount, self.weight = blank(0, np.int16, count), blank(0, np.uint8, count)

    def add_values(self, rows: Array, times: Array, values: Array) -> None:
        kept, cells = self._cells(rows, times)
        means, counts = self.amount.reshape(-1), self.weight.reshape(-1)
        counts[cells] = np.minimum(counts[cells], 254) + 1
        mean = means[cells] + (values[kept] / self.unit - means[cells]) / counts[cells]
        means[cells] = np.rint(mean).clip(-(2**15), 2**15 - 1)


def counter_minutes(signal: Signal, index: int | None) -> Window | None:
    """Return a window of thirteen minutes, for faults that must last for minutes."""
    if signal.steady:
        return Window(MINUTE_BUCKET, _MINUTE_BUCKETS)
    if signal.topic == "congestion":
        return CongestionWindow(MINUTE_BUCKET, _MINUTE_BUCKETS, _CONGESTION_UNITS[signal.unit])
    if signal.index == "bin" and index in range(FIRST_TAIL_BIN):
        return None
    # Most of the others stand still on most ports, and keep a window only where they move.
    windowed = signal.topic == "error" or signal.windowed
    return BurstWindow(MINUTE_BUCKET, _MINUTE_BUCKETS) if windowed else None


def gauge_minutes(signal: Signal) -> GaugeWindow | None:
    return GaugeWindow(MINUTE_BUCKET, _MINUTE_BUCKETS, 1 / signal.steps) if signal.steady else None


def hours() -> Window:
    """Return a window of over two hours: the time to show one error in 1e15 bits at 400 Gb/s."""
    return Window(width=300, count=26)
