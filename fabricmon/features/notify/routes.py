"""The receivers, what they have been sent, and a test."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from fabricmon.detect.alert import Severity
from fabricmon.features.notify import records
from fabricmon.features.notify.health import Health
from fabricmon.features.notify.outbox import Entry, State
from fabricmon.features.notify.trial import Trial
from fabricmon.features.oncall.routes.backend import Backend, Body, Name, PageSize, Time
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


def _shown(entry: Entry) -> Notification:
    notice = entry.notice
    return Notification(
        id=notice.id,
        time=rfc3339(notice.time),
        fabric=notice.fabric,
        receiver=notice.receiver,
        type=notice.type,
        alert_id=notice.alert_id,
        severity=notice.identity.severity,
        text=notice.message.text,
        state=entry.state,
        attempts=entry.attempts,
        finished_at=rfc3339(entry.finished_at) if entry.finished_at else None,
        error=entry.error,
    )


def notification_routes(
    backend: Backend,
    healths: Callable[[], list[Health]],
    send_test: Callable[[Trial], Awaitable[dict[str, str | None]]],
) -> APIRouter:
    router = APIRouter(tags=["notifications"])

    @router.get("/api/v1/receivers", summary="This hub's receivers, and how each is doing")
    async def list_receivers(_: Viewer) -> Receivers:
        rows = (
            vars(each) | {"last_success": each.last_success and rfc3339(each.last_success)}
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
        search = records.Search(
            equal,
            Selector(receiver or None),
            Selector(fabric or None),
            *parse_window(start, to),
            before,
        )
        found = await backend.read(lambda connection: records.page(connection, search, limit + 1))
        last = found[limit - 1] if len(found) > limit else None
        return NotificationPage(
            notifications=[_shown(entry) for entry in found[:limit]],
            next=make_cursor(last.sequence, last.notice.id) if last else None,
        )

    @router.post("/api/v1/notifications/test", summary="Send a test message")
    async def test_notifications(caller: Operator, test: Test | None = None) -> TestResults:
        """It goes out at once, also in shadow mode, and is not retried."""
        errors = await send_test(Trial(sender=caller.name, **dict(test or Test())))
        return TestResults(results=[TestResult(receiver=k, error=v) for k, v in errors.items()])

    return router
