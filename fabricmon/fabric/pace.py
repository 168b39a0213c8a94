"""How long a source may be silent, given its interval. The constants allow for clock skew."""

from typing import TypeVar

from fabricmon.fabric.table import Array

Interval = TypeVar("Interval", float, Array)

ASSUMED_INTERVAL = 60.0  # of a source that states none, until its second reading
LONGEST_INFERRED_INTERVAL = 600.0  # anything slower is taken for a gap in the watch
SLOW_INTERVAL = 15.0  # from here on, a window of a minute or two holds too few readings for a rate


def overdue_after(interval: Interval) -> Interval:
    """Return the seconds after which a source's next reading should have come."""
    seconds: Interval = 1.5 * interval + 5
    return seconds


def stale_after(interval: Interval) -> Interval:
    """Return the seconds after which two readings in a row are lost, and the data is unknown."""
    seconds: Interval = 3 * interval + 10
    return seconds


def interval_of(stale_seconds: Array) -> Array:
    """Return the interval of a source whose data goes stale after so many seconds."""
    return (stale_seconds - stale_after(0.0)) / (stale_after(1.0) - stale_after(0.0))
