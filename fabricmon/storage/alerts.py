"""Store alerts, and take them up again after a restart."""

import json
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from fabricmon.detect.active import Tracking, Update
from fabricmon.detect.alert import Alert, Change
from fabricmon.detect.tracker import MAX_REMEMBERED
from fabricmon.storage import log
from fabricmon.storage.sql import storable, upsert
from fabricmon.storage.store import Write
from fabricmon.storage.tables import alerts

T = TypeVar("T")


# While the database is away. Firing alerts are as many as the tracker holds anyway.
MAX_RESOLVED_WAITING = 20_000
MAX_CHANGES_WAITING = 200_000


class LoggedChange(msgspec.Struct):
    """A change to an alert, as it goes into the log."""

    change: Change
    alert_id: str
    detail: dict[str, Any]


class AlertBuffer:
    label = "AlertLedger"

    def __init__(self) -> None:
        self.dropped = 0
        self._firing: dict[str, Update] = {}
        self._resolved: list[Update] = []
        self._changes: list[LoggedChange] = []
        self._committing: tuple[list[Update], list[LoggedChange]] = [], []

    def add(self, updates: list[Update]) -> None:
        for update in updates:
            alert = update.alert
            self._firing[alert.id] = update
            if alert.state == "resolved":
                del self._firing[alert.id]
                # One that is stored as firing, and is dropped here, resolves anew after a restart.
                self._keep(self._resolved, update, MAX_RESOLVED_WAITING)
            if update.change:
                detail = {"kind": alert.kind, "severity": alert.current_severity}
                detail |= {"resolution": alert.resolution} if alert.resolution else {}
                self.add_changes([LoggedChange(update.change, alert.id, detail)])

    def add_changes(self, changes: Iterable[LoggedChange]) -> None:
        for each in changes:
            self._keep(self._changes, each, MAX_CHANGES_WAITING)

    def uncommitted(self) -> list[Update]:
        """Return the latest state of each alert that has changed since the last commit."""
        updates = (*self._committing[0], *self._firing.values(), *self._resolved)
        return list({update.alert.id: update for update in updates}.values())

    def uncommitted_changes(self) -> list[LoggedChange]:
        return [*self._committing[1], *self._changes]

    def _keep(self, waiting: list[T], item: T, most: int) -> None:
        if len(waiting) < most:
            waiting.append(item)
        else:
            self.dropped += 1

    def drain(self) -> Write | None:
        latest, changes = [*self._firing.values(), *self._resolved], self._changes
        self._firing, self._resolved, self._changes = {}, [], []
        self._committing = latest, changes

        def apply(connection: sa.Connection) -> None:
            upsert(connection, alerts, [_row(update) for update in latest])
            for change, subject, detail in map(msgspec.structs.astuple, changes):
                action = f"alert.{change.event}"
                log.append(
                    connection, change.time, log.SYSTEM, action, subject, text=change.text, **detail
                )

        def done() -> None:
            self._committing = [], []

        return Write(apply, done, lost=done) if latest else None


def _row(update: Update) -> dict[str, Any]:
    alert, shared = update.alert, update.tracking.ever_shared
    same = ("id", "fabric", "kind", "severity", "state", "began_at", "opened_at", "resolved_at")
    row = {name: getattr(alert, name) for name in same} | {
        "device": alert.culprit.device,
        "port": alert.culprit.port,
        "far_device": alert.far_end.device if alert.far_end else None,
        "shared_devices": "\n".join(["", *shared, ""]) if shared else None,
        "body": encode_json(alert),
        "tracking": encode_json(update.tracking),
    }
    return {name: storable(each) if isinstance(each, str) else each for name, each in row.items()}


def encode_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        lenient = json.loads(text.encode(errors="replace"))  # a lone surrogate becomes ?
        return msgspec.json.encode(lenient).decode()


def decode_alert(body: str) -> Alert:
    return msgspec.json.decode(body, type=Alert)


def load_alerts(connection: sa.Connection, fabric: str) -> list[tuple[Alert, Tracking]]:
    """Load every firing alert and the latest resolved ones, oldest first."""
    own = sa.select(alerts.c.body, alerts.c.tracking).where(alerts.c.fabric == fabric)
    own = own.order_by(alerts.c.opened_at.desc())
    rows = [
        *connection.execute(own.where(alerts.c.state == "firing")),
        *connection.execute(own.where(alerts.c.state == "resolved").limit(MAX_REMEMBERED)),
    ]
    return [
        (decode_alert(body), msgspec.json.decode(tracking, type=Tracking))
        for body, tracking in reversed(rows)
    ]
