"""Links that are known to be bad, have a ticket, and wait for their repair."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import msgspec
import sqlalchemy as sa

from fabricmon.fabric.names import Place
from fabricmon.features.oncall.condition import Condition
from fabricmon.features.oncall.errors import ConflictError, NotFoundError
from fabricmon.storage import log
from fabricmon.storage.tables.oncall import known_links
from fabricmon.util.times import rfc3339

MAX_KNOWN = 10_000  # at a time


@dataclass(frozen=True, kw_only=True)
class Mark:
    id: str
    fabric: str
    device: str
    port: str | None
    ticket: str
    comment: str
    created_at: float
    created_by: str
    expires_at: float
    ended_at: float | None = None
    ended_because: str | None = None
    condition: Condition

    @property
    def place(self) -> Place:
        return Place(self.device, self.port)

    @property
    def reason(self) -> str:
        return f"known link, ticket {self.ticket}, until {rfc3339(int(self.expires_at))}"

    def state(self, now: float) -> str:
        return "ended" if self.ended_at else "expired" if now >= self.expires_at else "active"


def _decode(row: sa.Row[Any]) -> Mark:
    condition = msgspec.json.decode(row.condition, type=Condition)
    fields: dict[str, Any] = {**row._asdict(), "condition": condition}
    return Mark(**fields)


def _in_force(now: float) -> sa.ColumnElement[bool]:
    return (known_links.c.expires_at > now) & known_links.c.ended_at.is_(None)


def current(connection: sa.Connection, now: float) -> list[Mark]:
    return [_decode(row) for row in connection.execute(known_links.select().where(_in_force(now)))]


def refresh(connection: sa.Connection, last: list[Mark], now: float) -> list[Mark]:
    """`current`, for a caller that asks often. A mark never changes while it is in force."""
    ids = connection.scalars(sa.select(known_links.c.id).where(_in_force(now))).all()
    return last if set(ids) == {mark.id for mark in last} else current(connection, now)


def create(connection: sa.Connection, marks: Sequence[tuple[Mark, set[Place]]], now: float) -> None:
    """Each comes with its link's ends, and replaces any earlier mark of either."""
    earlier = {(mark.fabric, mark.place): mark.id for mark in current(connection, now)}
    for mark, ends in marks:
        for old in filter(None, (earlier.pop((mark.fabric, end), None) for end in ends)):
            end(connection, old, "replaced", mark.created_by, now)
        earlier[mark.fabric, mark.place] = mark.id
        row = {field.name: getattr(mark, field.name) for field in fields(mark)}
        row["condition"] = msgspec.json.encode(mark.condition).decode()
        connection.execute(known_links.insert(), row)
        detail = {name: row[name] for name in ("fabric", "device", "port", "ticket", "comment")}
        detail["expires_at"] = rfc3339(mark.expires_at)
        log.append(connection, now, mark.created_by, "known_link.created", mark.id, **detail)
    if len(earlier) > MAX_KNOWN:
        raise ConflictError(f"at most {MAX_KNOWN:,} links can be known at a time")


def end(connection: sa.Connection, mark_id: str, because: str, by: str, now: float) -> Mark:
    one = known_links.c.id == mark_id
    change = {"ended_at": now, "ended_because": because}
    if connection.execute(known_links.update().where(one, _in_force(now)), change).rowcount:
        log.append(connection, now, by, "known_link.ended", mark_id, because=because)
    row = connection.execute(known_links.select().where(one)).first()
    if not row:
        raise NotFoundError("no known link has this id")
    return _decode(row)


def page(
    connection: sa.Connection, only_active: bool, before: str | None, limit: int, now: float
) -> list[Mark]:
    """Newest first."""
    query = known_links.select().order_by(known_links.c.id.desc()).limit(limit)
    query = query.where(_in_force(now)) if only_active else query
    query = query.where(known_links.c.id < before) if before else query
    return [_decode(row) for row in connection.execute(query)]
