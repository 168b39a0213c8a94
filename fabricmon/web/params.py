"""Parse times, windows and cursors for the routes. Each mistake gets a 4xx that names it."""

import base64
import json
import math
from collections.abc import Callable
from typing import Annotated, Any, Protocol, TypeVar

import sqlalchemy as sa
from fastapi import HTTPException, Query
from pydantic import AfterValidator, BaseModel, Field

from fabricmon.storage.sql import UNSTORABLE
from fabricmon.util.selector import MAX_VALUES, check_patterns
from fabricmon.util.times import read_time

T = TypeVar("T")

WARNINGS_HEADER = "Fabricmon-Warnings"
MAX_ROWS = 10_000
From = Annotated[str | None, Query(alias="from", description="RFC 3339; the window includes it")]
To = Annotated[str | None, Query(description="RFC 3339; the window ends just before it")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before")]
Names = Annotated[
    list[str] | None,
    Query(max_length=MAX_VALUES, description="Names, globs or host lists; may be repeated"),
    AfterValidator(check_patterns),
]
Pattern = Annotated[
    str | None, Query(description="A name, glob or host list"), AfterValidator(check_patterns)
]
Limit = Annotated[int, Query(ge=1, le=MAX_ROWS, description="Rows in a page")]


class AttachedFile(BaseModel, extra="forbid"):
    name: Annotated[str, Field(min_length=1, max_length=255)]
    text: str


class RunQuery(Protocol):
    """Runs `work` in a transaction of its own, off the event loop."""

    async def __call__(self, work: Callable[[sa.Connection], T]) -> T: ...


def parse_time(name: str, text: str | None) -> float | None:
    if not text:
        return None
    try:
        # An unescaped + in a query arrives as a space.
        return read_time(text[:19] + text[19:].replace(" ", "+"))
    except (ValueError, OverflowError):
        raise HTTPException(400, f"{name}: expected a time like 2026-01-31T12:00:00Z") from None


def parse_window(start: str | None, end: str | None) -> tuple[float | None, float | None]:
    window = parse_time("from", start), parse_time("to", end)
    if window[0] is not None and window[1] is not None and window[0] > window[1]:
        raise HTTPException(400, "from: the window is reversed; `from` must come before `to`")
    return window


def warning_headers(warnings: list[str]) -> dict[str, str]:
    """Put warnings in a header, as a JSON list, since CSV has no place for them."""
    return {WARNINGS_HEADER: json.dumps(warnings)} if warnings else {}


def make_cursor(*position: Any) -> str:
    return base64.urlsafe_b64encode(json.dumps(position).encode()).decode().rstrip("=")


def parse_cursor(cursor: str, *types: type) -> list[Any]:
    try:
        position = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, RecursionError):
        position = None
    fits = isinstance(position, list) and [type(each) for each in position] == list(types)
    if not fits or not all(map(_is_storable, position)):
        raise HTTPException(400, "cursor: not one that this route gave out")
    return list(position)


def _is_storable(value: Any) -> bool:
    if isinstance(value, str):
        return not UNSTORABLE.search(value)
    if isinstance(value, int):
        return abs(value) < 2**63
    return not isinstance(value, float) or math.isfinite(value)
