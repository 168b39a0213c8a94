"""Recent history of one column, in a ring of equal time buckets."""

import numpy as np

from fabricmon.fabric.table import Array, SparseTable, blank

MINUTE_BUCKET = 30.0
MINUTES_KEPT = 26 * MINUTE_BUCKET  # in seconds, beside the bucket that is being filled


class Window(SparseTable):
    """A ring of time buckets. Each sums amounts and weights, whose ratio is a rate or a mean."""

    def __init__(self, width: float, count: int) -> None:
        super().__init__()
        self.width, self.count = width, count
        self.newest = 0  # the number of the latest bucket since the epoch
        self.amount = blank(0, np.float32, count)
        self.weight = blank(0, np.float32, count)

    def add(self, rows: Array, times: Array, amounts: Array, weights: Array) -> None:
        kept, cells = self._cells(rows, times)
        self.amount.reshape(-1)[cells] += amounts[kept]
        self.weight.reshape(-1)[cells] += weights[kept]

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
        return amount[slots], weight[slots]

    def amounts_since(self, rows: Array, since: Array) -> Array:
        """Return the total amount of the ports at these rows, each from its own time on."""
        numbers = self.numbers(0)[:, None]
        amounts = self.amount[numbers % self.count, self.slots(rows)]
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
                weight = self.weight[position]
                total += weight * (self.amount[position] >= limit * weight)
        by_port: Array = total[slots]
        return by_port

    def buckets(self, row: int, since: float) -> tuple[Array, Array, Array]:
        """Return the start times, amounts and weights of one port's buckets."""
        numbers, slot = self.numbers(since), self.slot(row)
        positions = numbers % self.count
        return numbers * self.width, self.amount[positions, slot], self.weight[positions, slot]


class BurstWindow(Window):
    """The window of a counter that mostly stands still. Its weights are the time that it moved."""

    def __init__(self, width: float, count: int) -> None:
        super().__init__(width, count)
        self.still = blank(0, np.float16, count)  # the seconds that it was read and did not move

    def add_still(self, rows: Array, times: Array, seconds: Array) -> None:
        kept, cells = self._cells(rows, times)
        self.still.reshape(-1)[cells] += seconds[kept]

    def buckets_read(self, row: int, since: float) -> tuple[Array, Array, Array]:
        """Return one port's start times and amounts, and the seconds that its readings covered."""
        starts, amounts, weights = self.buckets(row, since)
        still = self.still[self.numbers(since) % self.count, self.slot(row)]
        return starts, amounts, weights + still


def minutes(kind: type[Window] = Window) -> Window:
    """Return a window of thirteen minutes, for faults that must last for minutes."""
    return kind(width=MINUTE_BUCKET, count=round(MINUTES_KEPT / MINUTE_BUCKET) + 1)


def hours() -> Window:
    """Return a window of over two hours: the time to show one error in 1e15 bits at 400 Gb/s."""
    return Window(width=300, count=26)
