"""Parse the times and durations in flags, such as `--from`, `--to` and `--duration`."""

import re
import time
from typing import Annotated

import typer

from fabricmon.model.duration import parse_duration
from fabricmon.model.errors import InputError
from fabricmon.util.times import read_time, rfc3339

Window = tuple[float | None, float | None]
From = Annotated[
    str | None,
    typer.Option("--from", help="A date or time (UTC by default), or an age such as 30d."),
]
To = Annotated[str | None, typer.Option("--to", help="As --from. The window ends just before it.")]


def parse_window(start: str | None, end: str | None) -> Window:
    now = time.time()
    first, last = _time("--from", start, now), _time("--to", end, now)
    if first is not None and last is not None and first > last:
        raise InputError("--from: the window is reversed; --from must come before --to")
    return first, last


def as_query(window: Window) -> dict[str, str]:
    ends = zip(("from", "to"), window, strict=True)
    return {name: rfc3339(at) for name, at in ends if at is not None}


def _time(flag: str, text: str | None, now: float) -> float | None:
    if not text or not (text := text.strip()):
        return None
    try:
        if re.fullmatch(r"[\d.]+\s*[a-z]+", text, re.IGNORECASE) and "t" not in text.lower():
            return max(0.0, now - parse_duration(text))
        return min(max(read_time(text), 0.0), 2.0**35)
    except (ValueError, OverflowError):
        raise InputError(f"{flag}: expected 2026-01-31, 2026-01-31T12:00:00Z or 30d") from None


def parse_seconds(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
