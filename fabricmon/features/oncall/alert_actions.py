"""Store what people do about one alert: acknowledge it, comment on it, or close it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from fastapi import HTTPException

from fabricmon.features.oncall.records import get_row
from fabricmon.storage import log
from fabricmon.storage.sql import count_rows, insert
from fabricmon.storage.tables import acknowledgements, alerts, closures, comments, muted_alerts
from fabricmon.util.times import rfc3339

MAX_COMMENTS = 200  # on one alert


@dataclass(frozen=True)
class Acknowledgement:
    by: str
    at: float


@dataclass(frozen=True)
class Closure:
    """A request to close an alert. Any hub takes it, and the alert's own hub acts on it."""

    alert_id: str
    by: str
    reason: str


def acknowledge(connection: sa.Connection, alert_id: str, by: str, now: float) -> bool:
    """Acknowledge an alert, and return whether nobody had. The first one stands."""
    get_row(connection, alerts, alert_id, "alert")
    first = insert(connection, acknowledgements).on_conflict_do_nothing()
    row = {"alert_id": alert_id, "time": now, "actor": by}
    if stored := connection.scalar(first.values(row).returning(acknowledgements.c.alert_id)):
        log.append(connection, now, by, "alert.acknowledged", alert_id)
    return bool(stored)


def comment(connection: sa.Connection, alert_id: str, text: str, by: str, now: float) -> None:
    get_row(connection, alerts, alert_id, "alert")
    if count_rows(connection, comments, comments.c.alert_id == alert_id) >= MAX_COMMENTS:
        raise HTTPException(409, f"this alert has reached the limit of {MAX_COMMENTS} comments")
    row = {"alert_id": alert_id, "time": now, "actor": by, "text": text}
    connection.execute(comments.insert(), row)
    log.append(connection, now, by, "alert.commented", alert_id, text=text)


def _of_firing(connection: sa.Connection, table: sa.Table) -> sa.CursorResult[Any]:
    """Return the rows of a table that are about alerts that still fire."""
    query = table.select().join(alerts, alerts.c.id == table.c.alert_id)
    return connection.execute(query.where(alerts.c.state == "firing"))


def acknowledgements_of_firing(connection: sa.Connection) -> dict[str, Acknowledgement]:
    rows = _of_firing(connection, acknowledgements)
    return {row.alert_id: Acknowledgement(row.actor, row.time) for row in rows}


def muted_now(connection: sa.Connection) -> dict[str, str]:
    return {row.alert_id: row.reason for row in _of_firing(connection, muted_alerts)}


def annotate(connection: sa.Connection, shown: list[dict[str, Any]]) -> None:
    """Add `acknowledged`, `comments` and `muted_by` to alerts that the API is about to show."""
    ids = [alert["id"] for alert in shown]

    def rows(table: sa.Table) -> sa.CursorResult[Any]:
        return connection.execute(table.select().where(table.c.alert_id.in_(ids)))

    acknowledged = {
        row.alert_id: {"by": row.actor, "at": rfc3339(row.time)} for row in rows(acknowledgements)
    }
    muted = {row.alert_id: row.reason for row in rows(muted_alerts)}
    texts = defaultdict(list)
    for row in sorted(rows(comments), key=lambda row: row.id):
        texts[row.alert_id].append({"by": row.actor, "at": rfc3339(row.time), "text": row.text})
    for alert in shown:
        key = alert["id"]
        alert.update(
            acknowledged=acknowledged.get(key), comments=texts[key], muted_by=muted.get(key)
        )


def request_closure(
    connection: sa.Connection, alert_id: str, reason: str, by: str, now: float
) -> None:
    """Ask for a firing alert to be closed. Of two requests that both wait, the first stands."""
    if get_row(connection, alerts, alert_id, "alert").state != "firing":
        raise HTTPException(409, "this alert has already resolved")
    first = insert(connection, closures).on_conflict_do_nothing()
    row = {"alert_id": alert_id, "time": now, "actor": by, "reason": reason}
    if connection.scalar(first.values(row).returning(closures.c.alert_id)):
        log.append(connection, now, by, "alert.closed", alert_id, reason=reason)


def waiting_closures(connection: sa.Connection) -> list[Closure]:
    return [Closure(r.alert_id, r.actor, r.reason) for r in _of_firing(connection, closures)]
