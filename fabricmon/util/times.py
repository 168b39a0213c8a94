"""The daemon's clock, and times as text."""

import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

log = logging.getLogger(__name__)

CATCH_UP_RATE = 0.9


class SteadyClock:
    """A wall clock that never steps back. It runs slow until the real clock catches up.

    Otherwise new readings would seem older than earlier ones, and be dropped as late.
    """

    def __init__(
        self, wall: Callable[[], float] = time.time, ticks: Callable[[], float] = time.monotonic
    ) -> None:
        self._wall, self._ticks = wall, ticks
        self._last = wall(), ticks()
        self._ahead = False

    def __call__(self) -> float:
        wall, ticks = self._wall(), self._ticks()
        shown, ticked = self._last
        now = max(wall, shown + CATCH_UP_RATE * max(0.0, ticks - ticked))
        if now - wall > 1 and not self._ahead:
            log.warning("The clock stepped back %.0f s; time will run slow for a while", now - wall)
        self._last, self._ahead = (now, ticks), now - wall > 1
        return now

    def not_before(self, time: float) -> None:
        """Move forward to the time that the stored history has reached, if the clock is behind."""
        if time > self():
            self._last = time, self._ticks()


def rfc3339(time: float) -> str:
    text = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
    return text.removesuffix("+00:00").removesuffix(".000") + "Z"


def clock_text(time: float) -> str:
    """Write the time of day in UTC, as `02:14:05Z`."""
    return datetime.fromtimestamp(time, UTC).strftime("%H:%M:%SZ")


def shown_time(time: float | None) -> str | None:
    """Write a time in RFC 3339, or return None for something that has not happened."""
    return rfc3339(float(time)) if time is not None and math.isfinite(time) else None


def read_time(text: str) -> float:
    """Read a date or time in ISO 8601, which is in UTC unless it names a zone."""
    parsed = datetime.fromisoformat(text.upper())
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
