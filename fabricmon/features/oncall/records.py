"""What the stored records of on-call share. The API shows them with the same fields."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import PlainSerializer, WithJsonSchema

from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.util.times import rfc3339

Timestamp = Annotated[
    float,
    PlainSerializer(rfc3339, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time", "maxLength": 64}),
]
"""Unix seconds, which the API shows in RFC 3339."""


def get_row(
    connection: sa.Connection,
    table: sa.Table,
    key: str,
    noun: str,
    within: Confinement = UNCONFINED,
) -> sa.Row[Any]:
    """Return the row with this id, or refuse the request if there is none."""
    row = connection.execute(table.select().filter_by(id=key)).first()
    if not row or (within and not within.has_fabric(row.fabric)):
        raise HTTPException(404, f"no {noun} has this id")
    return row
