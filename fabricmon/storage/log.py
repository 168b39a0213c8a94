"""The append-only log of who changed what, and when."""

import json
from typing import Any

import sqlalchemy as sa

from fabricmon.storage.sql import storable
from fabricmon.storage.tables import log
from fabricmon.util.times import rfc3339

SYSTEM = "fabricmon"


def append(
    connection: sa.Connection, time: float, actor: str, action: str, subject: str, **detail: Any
) -> None:
    """Add an entry, such as `alert.opened`. Call it in the transaction that makes the change."""
    entry = {"time": time, "actor": storable(actor), "action": action, "subject": storable(subject)}
    connection.execute(log.insert(), entry | {"detail": json.dumps(detail)})


def read(
    connection: sa.Connection,
    window: tuple[float | None, float | None],
    filters: dict[str, str | None],
    after: int,
    limit: int,
) -> list[dict[str, Any]]:
    """Return entries in the order of writing. The action `alert` also finds `alert.opened`."""
    own = sa.select(log).where(log.c.id > sa.literal(after, sa.BigInteger))
    own = own if window[0] is None else own.where(log.c.time >= window[0])
    own = own if window[1] is None else own.where(log.c.time < window[1])
    for name, value in filters.items():
        if value and name == "action":
            family = log.c.action.startswith(f"{value}.", autoescape=True)
            own = own.where((log.c.action == value) | family)
        elif value:
            own = own.where(log.c[name] == value)
    return [
        entry._asdict() | {"time": rfc3339(entry.time), "detail": json.loads(entry.detail)}
        for entry in connection.execute(own.order_by(log.c.id).limit(limit))
    ]


COLUMNS = ["id", "time", "actor", "action", "subject", "detail"]
