"""Put an agent's readings on the hub's clock.

A message's lag, from its sending by the agent's clock to its arrival by the hub's, is the clock's
error plus a delay. A delay is never negative, so a fast clock shows at once. A slow clock looks
like a delay, until the lag has proved steady.
"""

import math
from operator import attrgetter

from msgspec.structs import replace

from fabricmon.fabric.pace import ASSUMED_INTERVAL
from fabricmon.model.reading import PortReading, Reading
from fabricmon.util.times import CATCH_UP_RATE

TOLERANCE = 2.0  # a smaller error is not worth reporting
MAX_DELAY = 120.0  # on the way from a running agent to a running hub
STEADY_SAMPLES, SAMPLE_SECONDS = 4, 4.5
STEADY_SPREAD = 0.3  # the wait in a queue varies by more
DRIFTS = (0.0, 1 / CATCH_UP_RATE - 1)  # by which a lag shrinks while the hub's clock runs slow
MAX_DISORDER = 120.0  # a slow collector's readings may follow this much later ones
MAX_AGE = 400 * 86400.0  # older ones were stamped before the clock was first set

_down_times = attrgetter("down_times")


class AgentClock:
    __slots__ = ("_former", "_lags", "_sent_at", "_stray", "newest", "offset")

    def __init__(self, offset: float = 0.0, newest: float = -math.inf) -> None:
        self.offset = offset  # what is added to the agent's times
        self.newest = newest  # the latest corrected time
        self._former = 0.0  # the offset before the last step; the spool may hold such times
        self._stray = 0.0  # for times from a clock that the hub never saw
        self._sent_at = math.inf
        self._lags: list[tuple[float, float]] = []

    @property
    def wrong(self) -> bool:
        return abs(self.offset) > TOLERANCE

    def resync(self) -> None:
        """Treat the next lag like a first one, because the hub's own clock has stepped."""
        self._sent_at = math.inf

    def observe(self, sent_at: float, now: float, prompt: bool = True) -> bool:
        """Update the offset from a message's times, and return whether it has jumped.

        `prompt` is false while messages may be waiting in a queue.
        """
        lag, before = now - sent_at, self.offset
        stepped_back, self._sent_at = sent_at < self._sent_at - TOLERANCE, sent_at
        if lag <= before + TOLERANCE:
            self._lags.clear()
            self._adopt(min(lag, before))
        elif stepped_back and lag > before + MAX_DELAY:
            self._adopt(lag)
        elif prompt and (steady := self._steady_lag(lag, now)) is not None:
            self._adopt(steady)
        if jumped := abs(self.offset - before) > TOLERANCE:
            self._former = before
            self._lags.clear()
        return jumped

    def _adopt(self, lag: float) -> None:
        self.offset = 0.0 if 0 <= lag <= TOLERANCE else lag

    def _steady_lag(self, lag: float, now: float) -> float | None:
        if not self._lags or now - self._lags[-1][0] >= SAMPLE_SECONDS:
            self._lags = [*self._lags[1 - STEADY_SAMPLES :], (now, lag)]
        for drift in DRIFTS if len(self._lags) == STEADY_SAMPLES else ():
            lags = [lag, *(each - drift * (now - then) for then, each in self._lags)]
            if max(lags) - min(lags) <= STEADY_SPREAD:
                return min(lags)
        return None

    def correct(self, readings: list[Reading], now: float) -> None:
        """Move the readings' times to the hub's clock, in place, and to no later than `now`."""
        for reading in readings:
            shift = self.offset
            if not self._fits(reading.time + shift, now):
                shift = self._other_shift(reading, readings[-1], now)
            time = reading.time = max(0.0, min(reading.time + shift, now))
            self.newest = max(self.newest, time)
            if any(map(_down_times, reading.ports)):  # other readings may share these ports
                reading.ports = [_shifted(port, shift, time) for port in reading.ports]

    def _fits(self, time: float, now: float) -> bool:
        return max(self.newest - MAX_DISORDER, now - MAX_AGE) <= time <= now + TOLERANCE

    def _other_shift(self, reading: Reading, last: Reading, now: float) -> float:
        """Find the offset for a reading that was stamped before its agent's clock stepped."""
        for shift in (self._former, self._stray):
            if self._fits(reading.time + shift, now):
                return shift
        if now - MAX_AGE <= reading.time + self.offset <= now:
            return self.offset  # merely old
        if self.newest > now - MAX_AGE:  # it follows the one before
            time = min(now, self.newest + (reading.interval or ASSUMED_INTERVAL))
        else:
            time = now - min(max(0.0, last.time - reading.time), 86400)
        self._stray = time - reading.time
        return self._stray


def _shifted(port: PortReading, shift: float, latest: float) -> PortReading:
    times = (max(0.0, min(time + shift, latest)) for time in port.down_times)
    return replace(port, down_times=tuple(times))
