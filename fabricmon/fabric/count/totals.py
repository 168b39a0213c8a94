"""The total and the rates of one counter on each port.

Several sources may report the same counter. One of them, the owner, counts at a time. Another takes
over if it has a higher rank, or when the owner stops or saturates.
"""

from dataclasses import dataclass

import numpy as np

from fabricmon.fabric.count import windows
from fabricmon.fabric.count.baselines import Baselines, Samples, Steps
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.table import NEVER, Array, Index, SparseTable, blank
from fabricmon.model.signals import Signal

RECENT_SAMPLES = 3
# Devices refresh their counters in steps, so a much shorter span than usual gives a wild rate.
SHORTEST_RATE_SPAN = 0.3


@dataclass
class Increases:
    """The increases that entered a column's total, zeros included. Each is counted only once."""

    column: Column
    rows: Array
    start: Array
    end: Array
    amount: Array  # whole counts; see `Signal.scale`
    gap: Array  # nobody watched for a part of the span, so when it rose is unknown
    reset: Array
    saturated: Array  # the amount is only a lower bound
    positions: Array  # of the ports in their batch

    def only(self, mask: Array, column: Column) -> "Increases":
        """Return those of some ports, as the increases of a column."""
        _, *arrays = vars(self).values()
        return Increases(column, *(arrays if mask.all() else (each[mask] for each in arrays)))


class Totals(SparseTable):
    """Holds the count, the owner and the latest rates of one counter, by port."""

    def __init__(self, signal: Signal, index: int | None = None) -> None:
        super().__init__()
        self.signal = signal
        self.sources: dict[str, Baselines] = {}
        self.total = blank(0, np.uint64)  # the first raw value, plus every increase since
        self.until = blank(NEVER, float)  # the end of the time that the total covers
        self.owner = blank(-1, np.int16)  # a position in `sources`
        self.rank = blank(0, np.int8)
        self.fresh_until = blank(NEVER, float)  # then the rates are unknown and the owner is gone
        self.interval = blank(0, np.float32)  # between the owner's readings
        self.saturated = blank(False, bool)
        self.rates = blank(np.nan, np.float32, RECENT_SAMPLES)  # units a second, newest first
        self.minutes = windows.counter_minutes(signal, index)
        self.hours = windows.hours() if signal.topic == "error" else None

    def baselines(self, source: str) -> Baselines:
        if source not in self.sources:
            self.sources[source] = Baselines(self.signal)
        return self.sources[source]

    def number_of(self, source: str) -> int:
        """Return the number that stands for a source in `owner`. A new source is added."""
        self.baselines(source)
        return list(self.sources).index(source)

    def observe(
        self, column: Column, source: str, rank: int, samples: Samples, training_until: Array
    ) -> Increases:
        """Count one source's samples, and return the increases that are new.

        `training_until` is by port row. The errors of a link that is training enter no window.
        """
        baselines = self.baselines(source)
        steps = baselines.advance(samples)
        fresh = steps.samples
        slots = self.claim(fresh.rows)
        until = self.until[slots]
        if (first := until == NEVER).any():
            self.total[slots[first]] = fresh.values[first]

        owner = self.number_of(source)
        vacant = self._is_vacant(slots, fresh.times)
        outranks = (rank > self.rank[slots]) & steps.measured & ~fresh.saturated
        owns = (fresh.times > until) & ((self.owner[slots] == owner) | vacant | outranks)
        amount = self._tally(baselines, steps, slots, until, owns)

        gap = fresh.times - steps.start > stale_after(fresh.interval)
        if owns.any():
            own = _where(owns)
            self._set_owner(
                slots[own], owner, rank, fresh.only(owns), (steps.measured | first)[own]
            )
            self._update_rates(steps, slots, owns, owns & steps.measured & ~gap, training_until)
        reported = owns & (steps.measured | fresh.saturated)
        start = np.where(steps.start > NEVER, until, fresh.times)
        fields = (fresh.rows, start, fresh.times, amount, gap & steps.measured, steps.reset)
        return Increases(column, *fields, fresh.saturated, fresh.positions).only(reported, column)

    def could_take_over(self, rank: int, samples: Samples) -> Array:
        """Return on which ports these samples may make a source on standby the owner."""
        slots = self.slots(samples.rows)
        yields = self._is_vacant(slots, samples.times) | (rank > self.rank[slots])
        could: Array = yields & (samples.times > self.until[slots])
        return could

    def _is_vacant(self, slots: Array, times: Array) -> Array:
        vacant: Array = (times > self.fresh_until[slots]) | self.saturated[slots]
        return vacant

    def _tally(
        self, baselines: Baselines, steps: Steps, slots: Array, until: Array, owns: Array
    ) -> Array:
        """Add to the total what the owner has seen beyond it.

        A source on standby keeps its own tally, so that at a failover it knows what is missing.
        Where its span overlaps counted time, the missing part lies between nothing and the whole
        step. Holding the tally to that keeps two sources from drifting apart.
        """
        total, times = self.total[slots], steps.samples.times
        lead = steps.amount
        if len(self.sources) > 1:
            earlier = (baselines.tally[steps.slots] - total).astype(np.int64)
            earlier *= steps.start > NEVER
            least = np.where(times >= until, 0, np.iinfo(np.int64).min)
            within = np.clip(earlier + lead, least, lead * (times > until))
            lead = np.where(steps.start < until, within, np.maximum(earlier, 0) + lead)
        baselines.tally[steps.slots] = total + lead.astype(np.uint64)
        amount: Array = lead * (owns & steps.measured)
        self.total[slots] = total + amount.astype(np.uint64)
        return amount

    def _set_owner(
        self, slots: Array, owner: int, rank: int, samples: Samples, covered: Array
    ) -> None:
        self.owner[slots], self.rank[slots] = owner, rank
        self.fresh_until[slots] = samples.times + stale_after(samples.interval)
        self.interval[slots], self.saturated[slots] = samples.interval, samples.saturated
        at = _where(covered)
        self.until[slots[at]] = samples.times[at]

    def _update_rates(
        self, steps: Steps, slots: Array, owns: Array, usable: Array, training_until: Array
    ) -> None:
        samples, signal = steps.samples, self.signal
        span = samples.times - steps.start
        amount = steps.amount / signal.scale
        exact = usable & ~samples.saturated
        if not exact.all():
            self.rates[:, slots[owns & ~exact]] = np.nan
        sampled = _where(exact & (span >= SHORTEST_RATE_SPAN * samples.interval))
        moved = slots[sampled]
        for age in range(RECENT_SAMPLES - 1, 0, -1):
            self.rates[age][moved] = self.rates[age - 1][moved]
        self.rates[0][moved] = (amount / span)[sampled]
        if self.minutes is None:
            return
        kept = usable if signal.steady else usable & (amount > 0)
        if signal.topic in ("error", "fec") and not signal.counts_in_training:
            kept = kept & (steps.start >= training_until[samples.rows])
        if isinstance(self.minutes, windows.BurstWindow) and (self.minutes.used > 1 or kept.any()):
            self._note_still(self.minutes, steps, slots, usable & ~kept, kept)
        if kept.any():
            at = _where(kept)
            for window in filter(None, (self.minutes, self.hours)):
                window.add(samples.rows[at], samples.times[at], amount[at], span[at])

    def _note_still(
        self, window: windows.BurstWindow, steps: Steps, slots: Array, still: Array, moved: Array
    ) -> None:
        """Note the readings without an increase, on the ports that have a window or now get one."""
        rows, times = steps.samples.rows, steps.samples.times
        has_window = window.slots(rows) > 0
        if (first := moved & ~has_window).any():
            # The reading before this one could not be noted then.
            first &= (self.rates[1][slots] == 0) & (steps.start >= times - times % window.width)
        if (noted := (still & has_window) | first).any():
            window.note_still(rows[noted], times[noted])

    def drop(self, rows: Array) -> None:
        super().drop(rows)
        for baselines in self.sources.values():
            baselines.drop(rows)

    def forget_windows(self, row: int) -> None:
        for window in filter(None, (self.minutes, self.hours)):
            window.forget(row)

    def forget(self, row: int) -> None:
        super().forget(row)
        self.forget_windows(row)
        for baselines in self.sources.values():
            baselines.forget(row)


def _where(mask: Array) -> Index:
    """Return an index that selects what the mask does. Mostly that is all, which needs no copy."""
    return slice(None) if mask.all() else mask
