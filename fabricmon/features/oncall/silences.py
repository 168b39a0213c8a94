"""Store and query silences. A maintenance window is a silence too."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import Field

from fabricmon.features.oncall.records import Timestamp, get_row
from fabricmon.storage import log
from fabricmon.storage.sql import count_rows
from fabricmon.storage.tables import maintenance, planned_downtime, silences
from fabricmon.util.selector import DeviceSelector, Selector
from fabricmon.util.times import rfc3339

MAX_SILENCES = 1000  # that have not ended
SELECTORS = ("fabric", "device", "port", "rail", "kind")
# A window that ended while its hub was stopped is still closed, if that is no longer ago than this.
CLOSED_WITHIN = 7 * 86400.0

State = Literal["pending", "active", "ended"]


@dataclass(frozen=True, kw_only=True)
class Silence:
    id: str
    fabric: str | None
    device: str | None
    port: str | None
    rail: str | None
    kind: str | None
    maintenance: bool
    starts_at: Timestamp
    ends_at: Timestamp
    comment: str
    created_at: Timestamp
    created_by: str
    ended_by: Annotated[str | None, Field(description="Who ended it early")]

    def state_at(self, now: float) -> State:
        return "ended" if now >= self.ends_at else "active" if now >= self.starts_at else "pending"

    @property
    def reason(self) -> str:
        noun = "maintenance" if self.maintenance else "silence"
        return f"{noun} {self.id} of {self.created_by}: {self.comment}"

    @cached_property
    def fabrics(self) -> Selector:
        return Selector(self.fabric)

    @cached_property
    def devices(self) -> Selector:
        return DeviceSelector(self.device)

    @cached_property
    def rails(self) -> Selector:
        return Selector(self.rail)

    @property
    def selectors(self) -> dict[str, str]:
        return {name: value for name in SELECTORS if (value := getattr(self, name))}


def create(connection: sa.Connection, silence: Silence) -> None:
    if count_rows(connection, silences, silences.c.ends_at > silence.created_at) >= MAX_SILENCES:
        raise HTTPException(409, f"there are {MAX_SILENCES:,} silences already, which is the limit")
    connection.execute(silences.insert(), asdict(silence))
    log.append(
        connection,
        silence.created_at,
        silence.created_by,
        "silence.created",
        silence.id,
        **silence.selectors,
        maintenance=silence.maintenance,
        starts_at=rfc3339(silence.starts_at),
        ends_at=rfc3339(silence.ends_at),
        comment=silence.comment,
    )


def get(connection: sa.Connection, silence_id: str) -> Silence:
    return Silence(**get_row(connection, silences, silence_id, "silence")._asdict())


def with_reason(connection: sa.Connection, reason: str) -> Silence | None:
    """Return the silence whose `reason` this is, or None if something else gave it."""
    row = connection.execute(silences.select().filter_by(id=reason.split()[1])).first()
    return Silence(**row._asdict()) if row else None


def end(connection: sa.Connection, silence_id: str, by: str, now: float) -> Silence:
    """End a silence now, and keep its record. One that had not begun is left with no length."""
    silence = get(connection, silence_id)
    if now >= silence.ends_at:
        return silence
    ended = replace(silence, starts_at=min(silence.starts_at, now), ends_at=now, ended_by=by)
    connection.execute(silences.update().where(silences.c.id == silence_id), asdict(ended))
    cut_downtime(connection, ended)
    log.append(connection, now, by, "silence.ended", silence_id)
    return ended


def cut_downtime(connection: sa.Connection, silence: Silence) -> None:
    rows = planned_downtime.c.silence_id == silence.id
    rows &= planned_downtime.c.ends_at != silence.ends_at
    connection.execute(planned_downtime.update().where(rows), {"ends_at": silence.ends_at})


def current(connection: sa.Connection, now: float) -> list[Silence]:
    """Return the silences that have not ended, and the windows that may still need closing."""
    unclosed = sa.select(maintenance.c.silence_id).where(maintenance.c.closing.is_(None))
    recent = silences.c.maintenance & (silences.c.ends_at > now - CLOSED_WITHIN)
    wanted = (silences.c.ends_at > now) | recent | silences.c.id.in_(unclosed)
    rows = connection.execute(silences.select().where(wanted).order_by(silences.c.id))
    return [Silence(**row._asdict()) for row in rows]


def in_state(state: str | None, now: float) -> sa.Select[Any]:
    """Return a query for the silences in a state, or for all of them."""
    ended, begun = silences.c.ends_at <= now, silences.c.starts_at <= now
    states = {"ended": ended, "active": begun & ~ended, "pending": ~begun, "open": ~ended}
    return silences.select().where(states[state]) if state else silences.select()
