"""Requests to close an alert by hand. Any hub takes one, and the alert's own hub acts on it."""

from dataclasses import dataclass

import sqlalchemy as sa

from fabricmon.features.oncall.errors import ConflictError, NotFoundError
from fabricmon.storage import log
from fabricmon.storage.sql import insert
from fabricmon.storage.tables.alerts import alerts
from fabricmon.storage.tables.oncall import closures


@dataclass(frozen=True)
class Closure:
    alert_id: str
    by: str
    reason: str


def create(connection: sa.Connection, alert_id: str, reason: str, by: str, now: float) -> None:
    """Ask for a firing alert to be closed. Of two requests that both wait, the first stands."""
    state = connection.scalar(sa.select(alerts.c.state).where(alerts.c.id == alert_id))
    if state is None:
        raise NotFoundError("no alert has this id")
    if state != "firing":
        raise ConflictError("this alert has already resolved")
    first = insert(connection, closures).on_conflict_do_nothing()
    row = {"alert_id": alert_id, "time": now, "actor": by, "reason": reason}
    if connection.scalar(first.values(row).returning(closures.c.alert_id)):
        log.append(connection, now, by, "alert.closed", alert_id, reason=reason)


def waiting(connection: sa.Connection) -> list[Closure]:
    """Return the requests whose alerts are still firing."""
    query = sa.select(closures.c.alert_id, closures.c.actor, closures.c.reason)
    query = query.join(alerts, alerts.c.id == closures.c.alert_id)
    return [Closure(*row) for row in connection.execute(query.where(alerts.c.state == "firing"))]
