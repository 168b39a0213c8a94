"""Tell a counter that was reset from one that was misread.

A counter falls when it is cleared or its device restarts. It also falls when an agent shows zeros
for a moment, or answers from a cache. If that passed for a reset, the counter's whole past would
count again. So a sample that falls is held back until the port's counters show which it was.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fabricmon.fabric.count.baselines import GLITCH_FACTOR, MAX_COUNT, WRAP, Baselines, Samples
from fabricmon.fabric.count.columns import LINK_DOWNS
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.table import NEVER, Array

LOW_READINGS = 3  # this many in a row confirm a fall that nothing else explains
LONGEST_GLITCH = 300.0  # after this long, neither a cache nor a restarting agent explains a fall
LONGEST_ZEROS = 86400.0  # for this long after a reset, the old traffic counts may still come back
CACHE_INTERVALS = 10  # no cached answer is older than this many intervals, or than CACHE_SECONDS
CACHE_SECONDS = 120.0  # two pollers under one source name make its interval look very short
SEVERAL_DROPS = 3  # a link takes seconds to train, so it rarely drops this often in one interval

_ALL_ONES = WRAP - 1  # what a failed read of a 32-bit register gives

SourceColumn = tuple[Baselines, Samples]


def screen(columns: Sequence[SourceColumn], ports: int) -> Iterator[tuple[int, Samples]]:
    """Yield the samples that may be counted, each with the number of its column.

    The columns are those of one source, for a batch of `ports` ports. Held samples that have proved
    true come first, with their own times. The caller must count each before it asks for the next.
    """
    suspects = _find_suspects(columns)
    if suspects and (outdated := _hold_outdated(columns, suspects.values(), ports)).any():
        columns = [(each, samples.only(~outdated[samples.positions])) for each, samples in columns]
        suspects = _find_suspects(columns)
    if any(each.held.any() for each in suspects.values()):
        evidence = _Evidence(suspects.values(), ports)
        for number, each in suspects.items():
            if confirmed := _release_held(each, evidence):
                yield number, confirmed
        suspects = _find_suspects(columns)
    if suspects and (began_blank := _find_blank_baselines(suspects.values(), ports)).any():
        for baselines, samples in columns:
            _replace_zeros(baselines, samples.only(began_blank[samples.positions]))
        suspects = _find_suspects(columns)
    if not suspects:
        yield from ((n, samples) for n, (_, samples) in enumerate(columns) if len(samples.rows))
        return
    evidence = _Evidence(suspects.values(), ports)
    if (cleared := evidence.all_cleared).any():
        # As after a reboot, a counter that did not fall may already be past its old count.
        columns = [
            (each, replace(samples, restarted=samples.restarted | cleared[samples.positions]))
            for each, samples in columns
        ]
        suspects = _find_suspects(columns)
        evidence = _Evidence(suspects.values(), ports)
    for number, (_, samples) in enumerate(columns):
        if number in suspects:
            yield number, _judge(suspects[number], evidence)
        elif len(samples.rows):
            yield number, samples


def _find_suspects(columns: Sequence[SourceColumn]) -> dict[int, "_Suspects"]:
    """Pick out the few samples that are not plain increases. Every sample passes through here."""
    found = {}
    for number, (baselines, samples) in enumerate(columns):
        slots, falls = baselines.claim(samples.rows), baselines.falls
        gain = samples.values - baselines.raw[slots]  # unsigned, so a fall is a huge gain
        odd = (gain > GLITCH_FACTOR * baselines.line_rate(samples.speed_bps)) | samples.restarted
        odd |= samples.values == _ALL_ONES
        if falls.used > 1:
            own = falls.slots(samples.rows)
            watched = _is_traffic(baselines) | (samples.values >= falls.former[own])
            odd |= watched & (falls.reset_at[own] > samples.times - LONGEST_ZEROS)
            odd |= falls.held_at[own] > baselines.time[slots]
        if odd.any():
            odd &= (baselines.time[slots] > NEVER) & (samples.times > baselines.time[slots])
            if odd.any():
                found[number] = _Suspects(baselines, samples, odd)
    return found


def _is_traffic(baselines: Baselines) -> bool:
    """Return whether this is a counter that rises on every working link."""
    return baselines.signal.topic == "traffic" and baselines.signal.steady


def _is_near(reference: Array, values: Array) -> Array:
    """Return whether a value is within a tenth of a count, which is unlikely to be chance."""
    near: Array = 10 * np.maximum(np.abs(values - reference), 1) <= reference
    return near


class _Suspects:
    """The samples of one column that need a closer look, beside what is known of their counters."""

    def __init__(self, baselines: Baselines, column: Samples, chosen: Array) -> None:
        self.baselines, self.column, self.chosen = baselines, column, chosen
        self.samples = samples = column.only(chosen)
        self.is_traffic = _is_traffic(baselines)
        self.is_drops = baselines.signal.name == LINK_DOWNS.name
        self.is_error = baselines.signal.topic == "error"
        self.ports, falls = samples.positions, baselines.falls
        self.slots = baselines.claim(samples.rows)
        self.fall_slots = falls.slots(samples.rows)

        raw, start = baselines.raw[self.slots], baselines.time[self.slots]
        self.value, self.before = samples.values.astype(float), raw.astype(float)
        self.max_gain = baselines.max_gain(samples, start)

        self.held_value = falls.held_value[self.fall_slots]
        self.held_at = falls.held_at[self.fall_slots]
        self.held = self.held_at > start
        self.held_low = self.held & (self.held_value < raw)
        self.repeated = self.held & (samples.times <= falls.last_seen[self.fall_slots])

        lower = (samples.values < raw) & (raw <= MAX_COUNT)
        # Zeros and stale values can also pass for a wrap.
        misread = (samples.values == 0) | _is_near(self.before, self.value)
        # A fall that was no wrap when it was first seen does not become one later.
        self.cannot_wrap = self.held_low & (self.held_value > 0)
        self.cannot_wrap &= ~_is_near(self.before, self.held_value.astype(float))
        wrapped = baselines.wrapped(samples, raw, self.max_gain) & ~self.cannot_wrap
        self.fell = lower & (misread | ~wrapped)
        failed_read = self.is_error & (samples.values == _ALL_ONES) & (raw < WRAP // 2)
        self.leapt = self.value - self.before > np.minimum(GLITCH_FACTOR * self.max_gain, MAX_COUNT)
        self.leapt |= failed_read & ~samples.saturated & ~samples.wraps

        self.former = falls.former[self.fall_slots].astype(float)
        self.reset_age = samples.times - falls.reset_at[self.fall_slots]
        self.lately_reset = self.reset_age < LONGEST_ZEROS
        self.regained = self.lately_reset & (self.value >= self.former) & (self.value <= MAX_COUNT)


class _Evidence:
    """What all the counters of a port say together about its reading. Arrays are by position."""

    def __init__(self, suspects: Iterable[_Suspects], ports: int) -> None:
        self._all, self._ports = list(suspects), ports
        traffic = [each for each in self._all if each.is_traffic]
        errors = [each for each in self._all if each.is_error]

        # A counter just below its baseline shows that the reading is an old one.
        self.stale = self._any(self._all, lambda s: s.fell & _is_near(s.before, s.value))
        # Zero traffic is what an agent shows before it has read the hardware.
        self.blank = self._any(traffic, lambda s: s.fell & (s.value == 0))
        self.climbing = self._any(self._all, _is_climbing) & ~self.stale
        self.still_low = self._any(errors, _has_stayed_low)
        self.still_low &= ~self.stale & ~self.blank
        # A count that is back where it was shows that the held reading was wrong.
        self.recovered = self._any(errors, lambda s: s.held_low & _has_continued(s))

        traffic_restarted = self._any(traffic, _has_restarted)
        rebooted = self._any(self._all, lambda s: s.samples.restarted)
        self.cleared = traffic_restarted | (rebooted & ~self.stale)
        self.all_cleared = traffic_restarted & ~self.stale & self._any(errors, lambda s: s.fell)

        # Adapters keep some counters in firmware, where they outlive a restart of the host.
        traffic_kept = self._any(traffic, lambda s: s.before > 0)
        traffic_kept &= ~self._any(traffic, lambda s: s.fell)
        continued = self._any(self._all, _has_continued)
        errors_kept = self._any(errors, _has_barely_risen) & ~self._any(errors, lambda s: s.fell)
        self.counters_kept = traffic_kept | continued | errors_kept

        counting_anew = self._any(traffic, lambda s: s.lately_reset & ~s.regained & (s.value > 0))
        self.returned = self._any(self._all, lambda s: _has_returned(s, counting_anew[s.ports]))

    def _any(self, columns: list[_Suspects], test: Callable[[_Suspects], Array]) -> Array:
        found = np.zeros(self._ports, bool)
        for each in columns:
            found[each.ports[test(each)]] = True
        return found


def _hold_outdated(
    columns: Sequence[SourceColumn], suspects: Iterable[_Suspects], ports: int
) -> Array:
    """Return the ports whose reading comes from a cache that was filled before their reset.

    Their errors and traffic have started again from zero, and the traffic now shows its old count.
    If it does so for several readings in a row, it was the reset that was false.
    """
    found, errors_reset = np.zeros(ports, bool), np.zeros(ports, bool)
    for baselines, samples in columns:
        if baselines.signal.topic == "error" and (falls := baselines.falls).used > 1:
            own = falls.slots(samples.rows)
            errors_reset[samples.positions] |= falls.reset_at[own] >= samples.times - LONGEST_GLITCH
    for s in (each for each in suspects if each.is_traffic):
        outdated = errors_reset[s.ports] & s.lately_reset & (s.before > 0) & (s.value <= MAX_COUNT)
        outdated &= (s.value - s.before > 2 * s.max_gain) | _is_back_at_former(s)
        outdated &= ~s.held | (s.baselines.falls.low_readings[s.fall_slots] < LOW_READINGS)
        _hold(s, outdated)
        found[s.ports[outdated]] = True
    return found


def _find_blank_baselines(suspects: Iterable[_Suspects], ports: int) -> Array:
    """Return the ports that have only ever shown zeros, and now more traffic than was possible."""
    found = np.zeros(ports, bool)
    for s in (each for each in suspects if each.is_traffic):
        impossible = (s.value > CACHE_INTERVALS * s.max_gain) & (s.value <= MAX_COUNT)
        found[s.ports[impossible & (s.before == 0) & ~s.lately_reset]] = True
    return found


def _replace_zeros(baselines: Baselines, samples: Samples) -> None:
    """Count from these samples on, where the baseline is zero."""
    slots = baselines.claim(samples.rows)
    zero = baselines.raw[slots] == 0
    baselines.raw[slots[zero]] = samples.values[zero]


def _is_back_at_former(s: _Suspects) -> Array:
    """Return whether the counter has leapt to about its value from before its latest reset."""
    back: Array = _is_near(s.former, s.value) & (10 * s.before <= s.former)
    if s.is_drops:
        back |= (s.before == 0) & (s.former >= SEVERAL_DROPS) & (np.abs(s.value - s.former) <= 1)
    return back


def _has_stayed_low(s: _Suspects) -> Array:
    """Return whether the counter shows its held value again, more than one below its baseline."""
    stayed: Array = s.held_low & (s.value == s.held_value) & (s.value < s.before - 1)
    return stayed & ~s.repeated


def _is_climbing(s: _Suspects) -> Array:
    """Return whether the counter has gone on counting from a low value."""
    low = np.where(s.held_value > 0, s.held_value, s.value)
    climbing: Array = s.held_low & s.fell & (s.value > s.held_value) & (2 * low <= s.before)
    return climbing & ~s.repeated


def _has_restarted(s: _Suspects) -> Array:
    """Return whether traffic has started again from zero, further down than a cache explains."""
    oldest = np.maximum(CACHE_INTERVALS * s.samples.interval, CACHE_SECONDS)
    cached = s.baselines.line_rate(s.samples.speed_bps) * oldest
    restarted: Array = (
        s.fell & (s.value > 0) & (s.value <= s.max_gain) & (s.before - s.value > cached)
    )
    return restarted


def _has_continued(s: _Suspects) -> Array:
    """Return whether the counter is so close above its baseline that it was not reset."""
    close = _is_near(s.before, s.value)
    if s.is_drops:
        close |= (s.before >= SEVERAL_DROPS) & _has_barely_risen(s)
    continued: Array = close & ~s.fell
    return continued


def _has_barely_risen(s: _Suspects) -> Array:
    """Return whether a small count has gained no more than a link's training adds to it."""
    barely: Array = (s.before > 0) & (s.value - s.before <= np.maximum(s.before / 2, 1))
    return barely


def _has_returned(s: _Suspects, counting_anew: Array) -> Array:
    """Return whether the counter has leapt back to its value from before a supposed reset."""
    returned = _is_back_at_former(s)
    if s.is_traffic:
        returned |= s.value - s.before > 2 * s.max_gain
    else:
        # A burst of errors may land there by chance, so it must come soon after the fall.
        soon = np.where(counting_anew, stale_after(s.samples.interval), LONGEST_GLITCH)
        returned &= s.reset_age <= soon
    returned &= s.regained
    return returned


def _release_held(s: _Suspects, evidence: _Evidence) -> Samples | None:
    """Settle the held samples that this reading decides. Return those that were true resets."""
    baselines, falls, samples = s.baselines, s.baselines.falls, s.samples
    readings = falls.low_readings[s.fall_slots] + 1
    overdue = (samples.times - s.held_at >= LONGEST_GLITCH) & (readings >= LOW_READINGS)
    still_low = s.held_low & s.fell & ~s.repeated
    far_below = 2 * s.held_value.astype(float) <= s.before
    # A value close to the baseline that is followed by a lower one was only stale.
    superseded = still_low & ~far_below & (samples.values < s.held_value)
    unexplained = ~evidence.stale[s.ports] & ~evidence.blank[s.ports]
    lasting = ((readings >= LOW_READINGS) & unexplained) | samples.restarted
    near = _is_near(s.before, s.held_value.astype(float))

    reset = s.held_low & ~s.repeated & evidence.climbing[s.ports]
    reset |= still_low & ((far_below & lasting) | (overdue & ~near))
    # A glitch ends for all counters at once. So this one was cleared too, and has caught up.
    reset |= s.held_low & ~s.repeated & ~s.fell & ~s.leapt & evidence.still_low[s.ports]
    reset &= ~superseded & (s.fell | ~evidence.recovered[s.ports])
    # The counter goes on from another value, and nothing can be said of the step to it.
    moving = s.leapt & (samples.values > s.held_value)
    shifted = s.held & ~s.held_low & ~s.repeated & (moving | (s.leapt & overdue)) & ~s.regained
    shifted |= still_low & overdue & ~reset & ~superseded

    baselines.raw[s.slots[shifted]] = s.held_value[shifted]
    falls.held_at[s.fall_slots[superseded | shifted]] = NEVER
    if not reset.any():
        return None
    _remember(s, reset, s.held_at)
    held = replace(
        samples, times=s.held_at, values=s.held_value, wraps=samples.wraps & ~s.cannot_wrap
    )
    unflagged = np.zeros(len(reset), bool)
    return replace(held, restarted=unflagged, saturated=unflagged).only(reset)


def _judge(s: _Suspects, evidence: _Evidence) -> Samples:
    """Hold back the column's doubtful samples. Mark those of the rest that count from zero."""
    baselines, falls, samples = s.baselines, s.baselines.falls, s.samples
    returned = s.regained & evidence.returned[s.ports]
    if returned.any():
        # The next increase reaches back to the supposed reset, less what was counted since.
        known = falls.former[s.fall_slots] + baselines.raw[s.slots]
        baselines.raw[s.slots[returned]] = np.minimum(known, samples.values)[returned]
        baselines.time[s.slots[returned]] = (samples.times - s.reset_age)[returned]
    falls.reset_at[s.fall_slots[s.regained]] = NEVER

    reset = s.fell & evidence.cleared[s.ports]
    _remember(s, reset, samples.times)
    doubtful = (s.fell | s.leapt) & ~reset & ~returned
    _hold(s, doubtful)

    restarted, keep = s.column.restarted.copy(), ~s.chosen
    restarted[s.chosen] &= reset | ~(evidence.counters_kept[s.ports] | returned)
    keep[s.chosen] = ~doubtful
    return replace(s.column, restarted=restarted).only(keep)


def _hold(s: _Suspects, doubtful: Array) -> None:
    """Keep the first doubtful sample of each counter, and count those that follow it."""
    falls, samples = s.baselines.falls, s.samples
    first = doubtful & ~(s.held & (s.held_low == s.fell))
    slots = falls.claim(samples.rows[first])
    falls.held_value[slots], falls.held_at[slots] = samples.values[first], samples.times[first]
    falls.low_readings[slots] = 0
    new = first | (doubtful & ~s.repeated)
    slots = falls.claim(samples.rows[new])
    falls.low_readings[slots] += 1
    falls.last_seen[slots] = samples.times[new]


def _remember(s: _Suspects, reset: Array, times: Array) -> None:
    """Keep each counter's value from before its reset, in case it comes back."""
    falls = s.baselines.falls
    slots = falls.claim(s.samples.rows[reset])
    falls.former[slots], falls.reset_at[slots] = s.baselines.raw[s.slots[reset]], times[reset]
