"""Keep track of the times in a job's log, most of whose lines are never read."""

from collections.abc import Iterable

from fabricmon.collect.job_logs.prefixes import Line, parse_line
from fabricmon.collect.job_logs.result import LogTime

_DAY = 86_400
_REACH = 2**14  # how far to look for a line with a time, in characters
_MAX_PREFIX = 300


class Clock:
    """The first and last times of all files, and the last one of the file that is being read."""

    def __init__(self) -> None:
        self.now: LogTime | None = None
        self._latest = 0.0
        self._spans: dict[bool, tuple[float, float]] = {}  # by whether the zone is known

    def start_file(self, modified: float) -> None:
        self.now, self._latest = None, modified + 2 * _DAY

    def parse(self, text: str) -> Line:
        """Split a line, and note its time."""
        line = parse_line(text, self._latest)
        self.note(line.time)
        return line

    def note(self, time: LogTime | None) -> None:
        if time:
            # A copied file has a new date, so its own lines are the better guide to the year.
            self.now, self._latest = time, time.seconds + 180 * _DAY
            first, last = self._spans.get(time.zone_known, (time.seconds, time.seconds))
            self._spans[time.zone_known] = min(first, time.seconds), max(last, time.seconds)

    def before(self, block: str, at: int) -> LogTime | None:
        """Return the time of the nearest line with one before a place in a block."""
        return self._first(reversed(block[max(0, at - _REACH) : at].splitlines()))

    def after(self, block: str, at: int) -> LogTime | None:
        """Return the time of the nearest line with one after a place in a block."""
        return self._first(block[at : at + _REACH].splitlines())

    def _first(self, lines: Iterable[str]) -> LogTime | None:
        starts = (line[:_MAX_PREFIX] for line in lines)
        times = (parse_line(start, self._latest).time for start in starts if start.count(":") > 1)
        return next(filter(None, times), None)

    def span(self) -> tuple[LogTime | None, LogTime | None]:
        """Return the first and last time: those with a zone or those without, if they span more."""
        if not self._spans:
            return None, None
        zoned = max(self._spans, key=lambda key: (self._spans[key][1] - self._spans[key][0], key))
        first, last = self._spans[zoned]
        return LogTime(first, zoned), LogTime(last, zoned)
