"""Helpers for commands that call a daemon. Unlike the client, this is quick to import."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from fabricmon.cli.output import Row
from fabricmon.model.errors import InputError

if TYPE_CHECKING:
    from fabricmon.cli.client import Client

DEFAULT_URL = "http://127.0.0.1:9743"
POLL_SECONDS = 1.0
REPORT_TIMEOUT_SECONDS = 600


def connect(url: str | None, timeout: float = 60) -> "Client":
    from fabricmon.cli.client import Client

    return Client(url, timeout)


def given(**body: Any) -> Row:
    """Return the fields of a request body that are not None."""
    return {key: value for key, value in body.items() if value is not None}


def with_unit(flag: str, duration: str | None) -> str | None:
    """Refuse a duration without a unit. Nobody who types 2 for a silence means seconds."""
    if duration and (number := duration.strip()).replace(".", "").isdigit():
        raise InputError(f"{flag}: give a unit, as in {number}m, {number}h or {number}d")
    return duration


def device_pattern(device: str | None, file: Path | None) -> str | None:
    """Join the devices that are given as a pattern and in a file into one pattern."""
    if file is None:
        return device
    from fabricmon.fabric.plans.device_list import read_devices

    return ",".join(filter(None, (device, *read_devices(file))))


def tidy_id(text: str) -> str:
    """Accept an id that was typed in lower case, or pasted with a space."""
    return text.strip().upper()


def path_of(route: str, key: str) -> str:
    return f"/api/v1/{route}/{quote(tidy_id(key), '', errors='replace') or '-'}"


def poll(ask: Callable[[], Row], done: Callable[[Row], object], seconds: float) -> Row:
    """Ask until the answer is `done` or the time is up, and return the last answer."""
    deadline = time.monotonic() + seconds
    while not done(answer := ask()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return answer
