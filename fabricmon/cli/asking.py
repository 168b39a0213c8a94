"""What commands share in asking a daemon. Unlike the client, it is quick to import."""

import time
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import quote

import typer

from fabricmon.cli.output import Row
from fabricmon.model.errors import InputError

DEFAULT_URL = "http://127.0.0.1:9743"
POLL_SECONDS = 1.0

FabricName = Annotated[str | None, typer.Option("--fabric", help="Only this fabric.")]


def given(**body: Any) -> Row:
    return {key: value for key, value in body.items() if value is not None}


def with_unit(flag: str, duration: str | None) -> str | None:
    """Whoever types a bare 2 for a silence, or 90 for a token, does not mean seconds."""
    if duration and (number := duration.strip()).replace(".", "").isdigit():
        raise InputError(f"{flag}: give a unit, as in {number}m, {number}h or {number}d")
    return duration


def tidy_id(text: str) -> str:
    """An id may be typed in lower case, or pasted with a space."""
    return text.strip().upper()


def path_of(route: str, key: str) -> str:
    return f"/api/v1/{route}/{quote(tidy_id(key), '', errors='replace') or '-'}"


def poll(ask: Callable[[], Row], done: Callable[[Row], object], seconds: float) -> Row:
    """Return the last answer, done or not."""
    deadline = time.monotonic() + seconds
    while not done(answer := ask()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return answer
