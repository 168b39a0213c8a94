"""Routes that list the receivers and their notifications, and send a test."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from fabricmon.detect.alert import Severity
from fabricmon.features.notify import notification
from fabricmon.features.notify.delivery import DeliveryWorker
from fabricmon.features.notify.manager import NotificationManager
from fabricmon.features.notify.outbox import State
from fabricmon.features.notify.receivers import Test, TestResult, send_tests
from fabricmon.features.oncall.records import Timestamp
from fabricmon.features.oncall.routes.common import PageSize
from fabricmon.storage import log
from fabricmon.storage.sql import selected
from fabricmon.storage.tables import outbox
from fabricmon.util.selector import Selector
from fabricmon.web.access import Operator, Viewer
from fabricmon.web.params import Cursor, From, Pattern, To, make_cursor, parse_cursor, parse_window


class Receiver(BaseModel):
    name: str
    service: str
    shadow: bool
    trouble: str | None = Field(description="Why the latest request failed")
    last_success: Timestamp | None
    waiting: int
    unstored: int = Field(description="Of those, how many wait for the database")
    in_digest: int


class Receivers(BaseModel):
    receivers: list[Receiver]


class Notification(BaseModel):
    id: str
    time: Timestamp
    fabric: str
    receiver: str
    type: str
    alert_id: str | None
    severity: Severity
    text: str
    state: State
    attempts: int
    finished_at: Timestamp | None
    error: str | None


class NotificationPage(BaseModel):
    notifications: list[Notification]
    next: str | None


class TestResults(BaseModel):
    results: list[TestResult]


def _shown(row: sa.Row[Any]) -> Notification:
    body = msgspec.json.decode(row.body, type=notification.Notification)
    more = {"type": body.type, "severity": body.labels.severity, "text": body.message.text}
    return Notification.model_validate(row._asdict() | more)


def notification_routes(
    manager: NotificationManager, workers: Callable[[], list[DeliveryWorker]]
) -> APIRouter:
    router, core = APIRouter(tags=["notifications"]), manager.core

    @router.get("/api/v1/receivers", summary="This hub's receivers, and how each is doing")
    async def list_receivers(_: Viewer) -> Receivers:
        return Receivers(receivers=[Receiver(**worker.health()) for worker in workers()])

    @router.get("/api/v1/notifications", summary="What was sent, or would have been; newest first")
    async def list_notifications(
        _: Viewer,
        *,
        state: State | None = None,
        receiver: Pattern = None,
        fabric: Pattern = None,
        alert_id: Annotated[str | None, Query(description="Only those about this alert")] = None,
        start: From = None,
        to: To = None,
        limit: PageSize = 200,
        cursor: Cursor = None,
    ) -> NotificationPage:
        column, (since, until) = outbox.c, parse_window(start, to)
        tests = [column.state == state] if state else []
        tests += [column.alert_id == alert_id] if alert_id else []
        tests += [] if since is None else [column.time >= since]
        tests += [] if until is None else [column.time < until]
        if cursor:
            sequence, last = parse_cursor(cursor, int, str)
            tests.append(sa.tuple_(column.sequence, column.id) < (sequence, last))

        def read(connection: sa.Connection) -> NotificationPage:
            query = outbox.select().order_by(column.sequence.desc(), column.id.desc())
            for each, pattern in ((column.receiver, receiver), (column.fabric, fabric)):
                query = query.where(selected(connection, each, Selector(pattern or None)))
            rows = connection.execute(query.where(*tests).limit(limit + 1)).all()
            return NotificationPage(
                notifications=list(map(_shown, rows[:limit])),
                next=make_cursor(rows[-2].sequence, rows[-2].id) if rows[limit:] else None,
            )

        return await core.query(read)

    @router.post("/api/v1/notifications/test", summary="Send a test message")
    async def test_notifications(caller: Operator, test: Test | None = None) -> TestResults:
        """Send a test message at once, even in shadow mode. It is not retried."""
        test, pipeline = test or Test(), manager.pipeline
        receivers = pipeline.receivers.values()
        results = await send_tests(test, caller.name, receivers, pipeline.site, core.clock)
        if core.active:
            entry = (core.clock(), caller.name, "notification.tested", test.receiver or "all")
            errors = {each.receiver: each.error for each in results}
            manager.oncall.journal.add(lambda c: log.append(c, *entry, errors=errors))
        return TestResults(results=results)

    return router
