"""The one retry policy, for every receiver."""

from datetime import UTC
from email.utils import parsedate_to_datetime

from fabricmon.util.backoff import backoff

FIRST_PAUSE, LAST_PAUSE = 1.0, 30.0
LONGEST_RETRY_AFTER = 3600.0

# These blame the message. Any other status may pass, or be mended in the config, so it is retried.
REFUSALS = frozenset({400, 413, 422})


def pause(failures: int, retry_after: str | None, now: float) -> float:
    """How long to wait after so many failures in a row."""
    asked = min(_seconds(retry_after or "", now), LONGEST_RETRY_AFTER)
    return max(asked, backoff(failures, FIRST_PAUSE, LAST_PAUSE))


def _seconds(retry_after: str, now: float) -> float:
    """It is a number of seconds, or a date."""
    try:
        return max(0.0, float(retry_after))
    except ValueError:
        pass
    try:
        date = parsedate_to_datetime(retry_after)
        return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp() - now
    except (ValueError, OverflowError):
        return 0.0
