"""One gauge column: the latest values, and what is usual for each port."""

import numpy as np

from fabricmon.fabric.count import windows
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.pace import LONGEST_INFERRED_INTERVAL, stale_after
from fabricmon.fabric.table import NEVER, Array, SparseTable, blank
from fabricmon.model.signals import DARK_DBM

# "Usual" follows the value this slowly: a fade over days stands out, the seasons do not.
MEMORY_SECONDS = 30 * 86400


class Gauge(SparseTable):
    """Holds the latest value of one gauge, by port."""

    def __init__(self, column: Column) -> None:
        super().__init__()
        self.column = column
        self.value = blank(np.nan, float)
        self.time = blank(NEVER, float)
        self.fresh_until = blank(NEVER, float)
        self.minutes = windows.gauge_minutes(column.signal)

    def observe(
        self, rows: Array, times: Array, values: Array, interval: Array, up: Array
    ) -> Array:
        """Take the samples that are newer than the stored ones, and return which those are."""
        slots = self.claim(rows)
        before = self.time[slots]
        newer: Array = times > before
        if not newer.all():
            rows, slots, times, values, interval, up, before = (
                array[newer] for array in (rows, slots, times, values, interval, up, before)
            )
        # A source may read its modules less often than its counters.
        apart = times - before
        interval = np.where(apart <= LONGEST_INFERRED_INTERVAL, np.fmax(apart, interval), interval)
        self._track(slots, values, np.minimum(apart, interval), up)
        self.value[slots], self.time[slots] = values, times
        self.fresh_until[slots] = times + stale_after(interval)
        if self.minutes:
            self.minutes.add_values(rows, times, values)
        return newer

    def _track(self, slots: Array, values: Array, seconds: Array, up: Array) -> None:
        """Take note of new values, each standing for some seconds, before they replace the old."""

    def is_off(self, values: Array) -> Array:
        """Return which values say that there is nothing to measure: no light, or no current."""
        off: Array = values <= DARK_DBM if self.column.signal.unit == "dBm" else values == 0
        return off

    def start_afresh(self, row: int) -> None:
        """Forget a part that was changed."""
        self.forget(row)

    def forget(self, row: int) -> None:
        super().forget(row)
        if self.minutes:
            self.minutes.forget(row)


class TrackedGauge(Gauge):
    """A gauge that also holds the previous value, and what is usual while a port's link works."""

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.previous = blank(np.nan, float)
        self.usual = blank(np.nan, float)
        self.former = blank(np.nan, np.float32)  # the last value before `start_afresh`

    def _track(self, slots: Array, values: Array, seconds: Array, up: Array) -> None:
        self.previous[slots] = np.where(self.time[slots] > NEVER, self.value[slots], values)
        usual, pull = self.usual[slots], seconds / MEMORY_SECONDS
        learned = np.where(np.isnan(usual), values, usual + (values - usual) * pull)
        repeated = np.isnan(usual) & (values.astype(np.float32) == self.former[slots])
        self.usual[slots] = np.where(up & ~self.is_off(values) & ~repeated, learned, usual)

    def start_afresh(self, row: int) -> None:
        """Forget a part that was changed. A cache may repeat its last value, which sets no norm."""
        if slot := self.slot(row):
            last = np.nan_to_num(self.value[slot], nan=self.former[slot])
            self.forget(row)
            self.former[slot] = last
