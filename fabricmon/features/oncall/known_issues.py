"""Store known issues: bad links that have a ticket, and are muted until they get worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import Field

from fabricmon.fabric.names import Place
from fabricmon.features.oncall.condition import Condition
from fabricmon.features.oncall.records import Timestamp, get_row
from fabricmon.storage import log
from fabricmon.storage.tables import known_links
from fabricmon.util.times import rfc3339

MAX_KNOWN = 10_000  # at a time


@dataclass(frozen=True, kw_only=True)
class KnownLinkRecord:
    """The part of a known issue that the API shows."""

    id: str
    fabric: str
    device: str
    port: str | None
    ticket: str
    comment: str
    created_at: Timestamp
    created_by: str
    expires_at: Timestamp
    ended_at: Timestamp | None
    ended_because: Annotated[
        str | None, Field(description="`removed`, `replaced`, or `worsened: ` and how")
    ]


@dataclass(frozen=True, kw_only=True)
class KnownIssue(KnownLinkRecord):
    condition: Condition

    @property
    def place(self) -> Place:
        return Place(self.device, self.port)

    @property
    def reason(self) -> str:
        return f"known link, ticket {self.ticket}, until {rfc3339(int(self.expires_at))}"


def decode(row: sa.Row[Any]) -> KnownIssue:
    condition = msgspec.json.decode(row.condition, type=Condition)
    fields: dict[str, Any] = {**row._asdict(), "condition": condition}
    return KnownIssue(**fields)


def in_force(now: float) -> sa.ColumnElement[bool]:
    return (known_links.c.expires_at > now) & known_links.c.ended_at.is_(None)


def current(connection: sa.Connection, now: float) -> list[KnownIssue]:
    return list(map(decode, connection.execute(known_links.select().where(in_force(now)))))


def refresh(connection: sa.Connection, last: list[KnownIssue], now: float) -> list[KnownIssue]:
    """Return `current`, reusing `last` if it has the same ids. An issue in force never changes."""
    ids = connection.scalars(sa.select(known_links.c.id).where(in_force(now))).all()
    return last if set(ids) == {issue.id for issue in last} else current(connection, now)


def create(
    connection: sa.Connection, issues: Sequence[tuple[KnownIssue, set[Place]]], now: float
) -> None:
    """Store issues. Each comes with its link's ends, and replaces an earlier issue of either."""
    earlier = {(issue.fabric, issue.place): issue.id for issue in current(connection, now)}
    for issue, ends in issues:
        for old in filter(None, (earlier.pop((issue.fabric, end), None) for end in ends)):
            end(connection, old, "replaced", issue.created_by, now)
        earlier[issue.fabric, issue.place] = issue.id
        row = vars(issue) | {"condition": msgspec.json.encode(issue.condition).decode()}
        connection.execute(known_links.insert(), row)
        detail = {name: row[name] for name in ("fabric", "device", "port", "ticket", "comment")}
        detail["expires_at"] = rfc3339(issue.expires_at)
        log.append(connection, now, issue.created_by, "known_link.created", issue.id, **detail)
    if len(earlier) > MAX_KNOWN:
        raise HTTPException(409, f"at most {MAX_KNOWN:,} links can be known at a time")


def end(connection: sa.Connection, issue_id: str, because: str, by: str, now: float) -> KnownIssue:
    one = known_links.c.id == issue_id
    change = {"ended_at": now, "ended_because": because}
    if connection.execute(known_links.update().where(one, in_force(now)), change).rowcount:
        log.append(connection, now, by, "known_link.ended", issue_id, because=because)
    return decode(get_row(connection, known_links, issue_id, "known link"))
