"""Play a recording on its own clock, which no single wrong clock in it can move.

Readings are taken in sweeps: a sweep ends when a source repeats itself. A reading that jumps
ahead is held until the next sweep shows whether time has really moved on.
"""

import logging
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from fabricmon.detect.engine import Engine
from fabricmon.fabric.pace import overdue_after
from fabricmon.model.reading import Reading
from fabricmon.util.times import rfc3339

log = logging.getLogger(__name__)

STEADY_SWEEPS = 3  # a lag that stays the same for so long is a wrong clock, not late data
USUAL_INTERVAL = 10.0  # until the recording shows its own

Clock = tuple[str, str, str]  # fabric, device and source


@dataclass(frozen=True)
class Step:
    readings: list[Reading]
    now: float | None  # when to run the rules, once these are in


class Player:
    def __init__(self, on_wrong_clock: Callable[[Clock, float], None]) -> None:
        """`on_wrong_clock` is called with each wrong clock, and the seconds that it is ahead."""
        self._on_wrong_clock = on_wrong_clock
        self._watermark: float | None = None
        self._evaluated = 0.0
        self._gaps: deque[float] = deque(maxlen=5)
        self._interval = USUAL_INTERVAL
        self._offsets: dict[Clock, float] = {}
        self._lags: dict[Clock, list[float]] = {}
        self._last_times: dict[tuple[Clock, str], float] = {}
        self._sweep: dict[tuple[Clock, str], float] = {}
        self._past_sweeps = 0  # how many in a row have lain wholly in the past
        self._ready: list[Reading] = []
        self._ahead: list[Reading] = []  # of this sweep
        self._doubted: list[Reading] = []  # of the sweep before

    def feed(self, engine: Engine, readings: Iterable[Reading]) -> Iterator[float]:
        """Ingest the readings, and stop at each time at which the rules are due."""
        steps, due = self.play(readings), list[float]()

        def until_due() -> Iterator[Reading]:
            for step in steps:
                yield from step.readings
                if step.now is not None:
                    due.append(step.now)
                    return

        engine.ingest(until_due())
        while due:
            yield due.pop()
            engine.ingest(until_due())

    def play(self, readings: Iterable[Reading]) -> Iterator[Step]:
        for reading in readings:
            clock = _clock(reading)
            key = clock, reading.ports[0].name if reading.ports else ""
            if key in self._sweep:
                yield from self._end_sweep()
            if clock in self._offsets:
                self._correct(reading, clock)
            self._sweep[key] = reading.time
            if self._is_ahead(reading.time):
                self._ahead.append(reading)
                continue
            self._ready.append(reading)
            if not self._doubted:
                yield self._step(None)
        yield from self._end_sweep()
        yield from self._settle(self._middle([each.time for each in self._doubted]))
        yield self._step(self._watermark)

    @property
    def _tolerance(self) -> float:
        return overdue_after(self._interval) + self._interval

    def _is_ahead(self, time: float) -> bool:
        return self._watermark is None or time > self._watermark + self._tolerance

    def _correct(self, reading: Reading, clock: Clock) -> None:
        corrected, now = reading.time + self._offsets[clock], self._watermark or 0.0
        if abs(reading.time - now) < abs(corrected - now):
            del self._offsets[clock]  # somebody has set it right
        else:
            reading.time = corrected

    def _middle(self, times: list[float]) -> float:
        """Return the median time of the last sweep, or 0 if too few sources have moved on to it."""
        middle = statistics.median_low(times) if times else 0.0
        moved_with_others = self._watermark is None or len(self._last_times) <= 2 * len(times)
        return middle if moved_with_others else 0.0

    def _end_sweep(self) -> Iterator[Step]:
        sweep, self._sweep = self._sweep, {}
        if not sweep:
            return
        gaps = [t - self._last_times[k] for k, t in sweep.items() if t > self._last_times.get(k, t)]
        self._last_times.update(sweep)
        if gaps:
            self._gaps.append(statistics.median_low(gaps))
            self._interval = statistics.median_low(self._gaps)
        on_time, self._ready = self._ready, []
        yield from self._settle(statistics.median_low(sweep.values()))
        self._ready += on_time
        ahead, self._ahead = self._ahead, []
        for reading in ahead:
            if (clock := _clock(reading)) in self._offsets and self._is_ahead(reading.time):
                self._correct(reading, clock)
            (self._doubted if self._is_ahead(reading.time) else self._ready).append(reading)
        self._advance([time for time in sweep.values() if not self._is_ahead(time)])
        self._find_slow_clocks(sweep)
        self._find_disorder(max(sweep.values()))
        yield from self._evaluate()

    def _settle(self, next_middle: float) -> Iterator[Step]:
        """Take in the readings that jumped ahead. Far beyond the next sweep, a clock is wrong."""
        doubted, self._doubted = self._doubted, []
        if not doubted:
            return
        limit = max(next_middle, self._watermark or 0.0) + self._tolerance
        self._advance([reading.time for reading in doubted if reading.time <= limit])
        for reading in doubted:
            if reading.time > limit:
                offset = (self._watermark or next_middle - self._interval) - reading.time
                if (clock := _clock(reading)) not in self._offsets:
                    self._on_wrong_clock(clock, -offset)
                self._offsets[clock] = offset
                reading.time += offset
        self._ready += doubted
        yield from self._evaluate()

    def _advance(self, times: list[float]) -> None:
        if times:
            near = statistics.median_low(times) + self._interval
            self._watermark = max(self._watermark or 0.0, *(t for t in times if t <= near))

    def _find_slow_clocks(self, sweep: dict[tuple[Clock, str], float]) -> None:
        if self._watermark is None or len(sweep) < 2:
            return
        middle = statistics.median_high(sweep.values())
        behind = min(middle, self._watermark) - overdue_after(self._interval)
        lags = {clock: middle - time for (clock, _), time in sweep.items() if time < behind}
        self._lags = {clock: [*self._lags.get(clock, []), lag] for clock, lag in lags.items()}
        for clock, history in self._lags.items():
            steady = history[-STEADY_SWEEPS:]
            del history[:-STEADY_SWEEPS]
            if len(steady) == STEADY_SWEEPS and max(steady) - min(steady) < self._interval:
                self._offsets[clock] = self._offsets.get(clock, 0.0) + steady[-1]
                self._on_wrong_clock(clock, -self._offsets[clock])

    def _find_disorder(self, latest: float) -> None:
        in_the_past = latest < (self._watermark or 0.0) - self._tolerance
        self._past_sweeps = self._past_sweeps + 1 if in_the_past else 0
        if self._past_sweeps == STEADY_SWEEPS:
            log.warning(
                "The recording goes back in time after %s, and the rules do not. Faults in that "
                "part may be missed: sort the lines by time, or replay each part by itself.",
                rfc3339(self._evaluated),
            )

    def _evaluate(self) -> Iterator[Step]:
        """Yield a step if the rules are due. One fast source ends more sweeps than they need."""
        if self._watermark and self._watermark - self._evaluated >= 0.45 * self._interval:
            self._evaluated = self._watermark
            yield self._step(self._watermark)

    def _step(self, now: float | None) -> Step:
        ready, self._ready = self._ready, []
        return Step(ready, now)


def _clock(reading: Reading) -> Clock:
    return reading.fabric, reading.device, reading.source
