"""The text form of a duration. Whatever `format_duration` writes, `parse_duration` reads."""

import re
from typing import Any

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "days": 86400}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?)\s*({'|'.join(_SECONDS_IN)})?", re.IGNORECASE)


def parse_duration(value: Any) -> float:
    """Turn `90`, `90s`, `10m`, `10 min`, `24h` or `7d` into seconds. Raises `ValueError`."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    match = _DURATION.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match:
        raise ValueError("expected seconds, or a duration such as 90s, 10m, 24h or 7d")
    return float(match[1]) * _SECONDS_IN[(match[2] or "s").lower()]


def format_duration(seconds: float) -> str:
    """Round a duration for people to read, as `90 s`, `14 min`, `24 h` or `7 days`."""
    for unit, at_least in (("days", 2), ("h", 3), ("min", 2)):
        if (count := seconds / _SECONDS_IN[unit]) >= at_least:
            return f"{count:.0f} {unit}"
    return f"{seconds * 1000:.0f} ms" if 0 < seconds < 1 else f"{seconds:.0f} s"
