"""The field types and paging that the on-call routes share."""

from collections.abc import Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import HTTPException, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from fabricmon.features.oncall.records import get_row
from fabricmon.fleet.hub.core import Core
from fabricmon.model.settings import Seconds
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.util.selector import check_patterns
from fabricmon.web.access import Caller
from fabricmon.web.params import make_cursor, parse_cursor, parse_time

MAX_DURATION = 366 * 86400
MAX_DEVICES_LENGTH = 200_000  # some 5,000 full host names

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Devices = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_DEVICES_LENGTH),
    AfterValidator(check_patterns),
]
Time = Annotated[str, Field(max_length=64, json_schema_extra={"format": "date-time"})]
Duration = Annotated[
    Seconds, Field(le=MAX_DURATION, description="Seconds, or as `90m`, `2h` or `7d`")
]
PageSize = Annotated[int, Query(ge=1, le=1000, description="Rows in a page")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


async def require_row(core: Core, caller: Caller, table: sa.Table, key: str, noun: str) -> None:
    """Refuse a row of a fabric that is outside the caller's confinement, as if there were none."""
    if within := caller.confinement:
        await core.query(lambda connection: get_row(connection, table, key, noun, within))


def end_time(
    name: str, text: str | None, duration: float | None, start: float, now: float
) -> float:
    """Return the end that a request gives, either in the field `name` or as a duration."""
    end = parse_time(name, text)
    if (end is None) == (duration is None):
        raise HTTPException(400, f"{name}: give either this or `duration`")
    end = start + duration if duration is not None else end or 0.0
    if end <= start and start > now:
        raise HTTPException(400, f"{name}: the window is reversed; it must end after it starts")
    if end <= now:
        raise HTTPException(400, f"{name}: it would have ended already")
    if end > now + MAX_DURATION:
        raise HTTPException(400, f"{name}: it must end within 366 days")
    return end


def newest_first(
    connection: sa.Connection,
    query: sa.Select[Any],
    cursor: str | None,
    limit: int,
    within: Confinement = UNCONFINED,
) -> tuple[Sequence[sa.Row[Any]], str | None]:
    """Return a page of a query's rows, in falling order of id, and the next page's cursor."""
    ids = query.selected_columns.id
    query = (
        query.where(within.condition(connection, query.selected_columns.fabric))
        if within
        else query
    )
    query = query.where(ids < parse_cursor(cursor, str)[0]) if cursor else query
    rows = connection.execute(query.order_by(ids.desc()).limit(limit + 1)).all()
    return rows[:limit], make_cursor(rows[limit - 1].id) if rows[limit:] else None
