"""Routes that list the receivers and their notifications, and send a test."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from fabricmon.detect.alert import Severity
from fabricmon.features.notify import outbox
from fabricmon.features.notify.delivery import Health
from fabricmon.features.notify.manager import NotificationManager
from fabricmon.features.notify.outbox import Delivery, State
from fabricmon.features.notify.receivers import ReceiverTest, send_tests
from fabricmon.features.oncall.routes.common import Body, Name, PageSize, Time
from fabricmon.storage import log
from fabricmon.util.selector import Selector
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Operator, Viewer
from fabricmon.web.params import Cursor, From, Pattern, To, make_cursor, parse_cursor, parse_window


class Receiver(BaseModel):
    name: str
    service: str
    shadow: bool
    trouble: str | None = Field(description="Why the latest request failed")
    last_success: Time | None
    waiting: int
    unstored: int = Field(description="Of those, how many wait for the database")
    in_digest: int


class Receivers(BaseModel):
    receivers: list[Receiver]


class Notification(BaseModel):
    id: str
    time: Time
    fabric: str
    receiver: str
    type: str
    alert_id: str | None
    severity: Severity
    text: str
    state: State
    attempts: int
    finished_at: Time | None
    error: str | None


class NotificationPage(BaseModel):
    notifications: list[Notification]
    next: str | None


class Test(Body):
    receiver: Name | None = Field(None, description="A name or a service; by default all")
    severity: Severity = "warning"
    keep_open: bool = Field(False, description="Leave PagerDuty's incident for you to resolve")


class TestResult(BaseModel):
    receiver: str
    error: str | None


class TestResults(BaseModel):
    results: list[TestResult]


def _shown(delivery: Delivery) -> Notification:
    notification = delivery.notification
    return Notification(
        id=notification.id,
        time=rfc3339(notification.time),
        fabric=notification.fabric,
        receiver=notification.receiver,
        type=notification.type,
        alert_id=notification.alert_id,
        severity=notification.labels.severity,
        text=notification.message.text,
        state=delivery.state,
        attempts=delivery.attempts,
        finished_at=rfc3339(delivery.finished_at) if delivery.finished_at else None,
        error=delivery.error,
    )


def notification_routes(
    manager: NotificationManager, healths: Callable[[], list[Health]]
) -> APIRouter:
    router, core = APIRouter(tags=["notifications"]), manager.core

    @router.get("/api/v1/receivers", summary="This hub's receivers, and how each is doing")
    async def list_receivers(_: Viewer) -> Receivers:
        rows = (
            vars(each)
            | {
                "trouble": each.error,
                "last_success": each.last_success and rfc3339(each.last_success),
            }
            for each in healths()
        )
        return Receivers(receivers=[Receiver.model_validate(row) for row in rows])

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
        equal = {"state": state, "alert_id": alert_id}
        before = tuple(parse_cursor(cursor, int, str)) if cursor else None
        search = outbox.Search(
            equal,
            Selector(receiver or None),
            Selector(fabric or None),
            *parse_window(start, to),
            before,
        )
        found = await core.query(lambda connection: outbox.page(connection, search, limit + 1))
        last = found[limit - 1] if len(found) > limit else None
        return NotificationPage(
            notifications=[_shown(delivery) for delivery in found[:limit]],
            next=make_cursor(last.sequence, last.notification.id) if last else None,
        )

    @router.post("/api/v1/notifications/test", summary="Send a test message")
    async def test_notifications(caller: Operator, test: Test | None = None) -> TestResults:
        """It goes out at once, also in shadow mode, and is not retried."""
        asked, pipeline = ReceiverTest(sender=caller.name, **dict(test or Test())), manager.pipeline
        errors = await send_tests(asked, pipeline.receivers.values(), pipeline.site, core.clock)
        if core.active:
            entry = (core.clock(), caller.name, "notification.tested", asked.receiver or "all")
            manager.oncall.journal.add(lambda c: log.append(c, *entry, errors=errors))
        return TestResults(results=[TestResult(receiver=k, error=v) for k, v in errors.items()])

    return router
