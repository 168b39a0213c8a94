"""Turn one source's raw counter into increases. `resets` has already held back doubtful samples."""

from dataclasses import dataclass

import numpy as np

from fabricmon.fabric.table import NEVER, Array, SparseTable, blank
from fabricmon.model.signals import Signal

WRAP = 2**32
# An error counter can only wrap from near its top. A fall from further down is a reset.
LARGEST_WRAPPED_STEP = 2**28
# A gain this many times the line rate is a glitch. Sample times are too rough for a lower limit.
GLITCH_FACTOR = 100
# No device counts this far. A higher value is how a device shows -1, or a failed read.
MAX_COUNT = 2**62
FASTEST_BPS = 1e13  # stands in for an unknown speed
_BITS_IN = {"bytes": 8, "packets": 512, "frames": 512}


@dataclass
class Samples:
    """One source's raw values of one column. No port appears twice."""

    rows: Array
    positions: Array  # of the ports in their batch
    times: Array
    values: Array
    interval: Array
    speed_bps: Array  # `FASTEST_BPS` where unknown
    restarted: Array  # the device has restarted; once screened, that zeroed this counter
    saturated: Array
    wraps: Array

    def only(self, mask: Array) -> "Samples":
        if mask.all():
            return self
        return Samples(*(array[mask] for array in vars(self).values()))


@dataclass
class Steps:
    """What a source's counter did between its previous samples and these."""

    samples: Samples
    slots: Array
    start: Array  # NEVER at first sight
    amount: Array
    reset: Array
    measured: Array  # False where nothing can be said: first sight, a glitch, stuck at the ceiling


class Falls(SparseTable):
    """What `resets` remembers about the few counters that have fallen."""

    def __init__(self) -> None:
        super().__init__()
        # The sample that is held back. The hold ends when the baseline's time passes it.
        self.held_value = blank(0, np.uint64)
        self.held_at = blank(NEVER, float)
        self.low_readings = blank(0, np.int32)  # since then, that one included
        self.last_seen = blank(NEVER, float)  # the time of the latest of those
        # The value before the latest reset.
        self.former = blank(0, np.uint64)
        self.reset_at = blank(NEVER, float)


class Baselines(SparseTable):
    """The latest counted sample of each port, for one column and one source."""

    def __init__(self, signal: Signal) -> None:
        super().__init__()
        self.signal = signal
        self.falls = Falls()
        self.raw = blank(0, np.uint64)
        self.time = blank(NEVER, float)
        self.tally = blank(0, np.uint64)  # the column's total, as this source has counted it

    def advance(self, samples: Samples) -> Steps:
        """Move each baseline to its sample. A late or repeated sample is already counted."""
        slots = self.claim(samples.rows)
        start = self.time[slots]
        newer = samples.times > start
        if not newer.all():
            samples, slots, start = samples.only(newer), slots[newer], start[newer]
        raw, before = samples.values, self.raw[slots]
        self.raw[slots], self.time[slots] = raw, samples.times

        # A fall from a garbage value is no reset, or the counter's whole past would count again.
        known = (start > NEVER) & ~((before > MAX_COUNT) & (raw < before))
        amount = raw - before
        max_gain = self.max_gain(samples, start)
        # A counter that shows the same after a restart has survived it.
        reset = known & ((raw < before) | (samples.restarted & (raw != before)))
        if reset.any():
            wrapped = reset & self.wrapped(samples, before, max_gain)
            reset &= ~wrapped
            amount = np.where(reset, raw, np.where(wrapped, amount + np.uint64(WRAP), amount))
        stuck = samples.saturated & (amount == 0)
        measured = known & ~stuck & (amount <= np.minimum(GLITCH_FACTOR * max_gain, MAX_COUNT))
        return Steps(samples, slots, start, amount.astype(np.int64) * measured, reset, measured)

    def has_halved(self, samples: Samples) -> Array:
        """Return which new samples lie further below their baselines than a cache explains."""
        slots = self.claim(samples.rows)
        lower = samples.values < self.raw[slots] // 2
        halved: Array = lower & (samples.times > self.time[slots]) & ~samples.wraps
        return halved

    def forget(self, row: int) -> None:
        super().forget(row)
        self.falls.forget(row)

    def max_gain(self, samples: Samples, start: Array) -> Array:
        """Return the most that each counter can have gained since `start`."""
        max_gain: Array = self.line_rate(samples.speed_bps) * np.maximum(samples.times - start, 1)
        return max_gain

    def line_rate(self, speed_bps: Array) -> Array:
        """Return the most that each counter can gain in a second."""
        if self.signal.unit == "seconds":
            return np.full(len(speed_bps), self.signal.scale)
        return speed_bps * (1 / _BITS_IN.get(self.signal.unit, 1))

    def wrapped(self, samples: Samples, before: Array, max_gain: Array) -> Array:
        """Return where a fall is explained by a 32-bit counter that has passed its top."""
        step = samples.values.astype(float) + WRAP - before.astype(float)
        if self.signal.topic != "traffic":
            max_gain = np.minimum(max_gain, LARGEST_WRAPPED_STEP)
        plausible: Array = samples.wraps & ~samples.restarted & (before < WRAP) & (step <= max_gain)
        return plausible
