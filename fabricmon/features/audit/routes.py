"""The routes for audits, burn-ins, and today's cabling as a plan."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from fabricmon.fabric.plans.plan import MAX_BYTES
from fabricmon.features.audit import burn_ins
from fabricmon.features.audit.live import AuditOptions, LiveAudits, Name, Progress
from fabricmon.features.audit.render import report_csv, report_page
from fabricmon.features.audit.report import Report, Verdict, to_json
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Auditor, Operator, Viewer
from fabricmon.web.disconnects import CancellableRoute
from fabricmon.web.guards import body_limit
from fabricmon.web.params import (
    Cursor,
    From,
    To,
    make_cursor,
    parse_cursor,
    parse_window,
    warning_headers,
)

Form = Annotated[Literal["json", "html", "csv"], Query(alias="format")]
_REPORT: dict[str, Any] = {
    "response_model": Report,
    "responses": {200: {"content": {"text/html": {}, "text/csv": {}}}},
}
_FORMS: dict[str, tuple[Callable[[Report], str | bytes], str]] = {
    "json": (to_json, "application/json"),
    "html": (report_page, "text/html"),
    "csv": (report_csv, "text/csv"),
}


class NewAudit(AuditOptions):
    fabric: Name | None = None
    start: Name | None = Field(None, alias="from", description="RFC 3339")
    to: Name | None = Field(None, description="RFC 3339")


class NewBurnIn(BaseModel, extra="forbid"):
    name: Name = "Burn-in"
    fabric: Name | None = Field(None, description="By default, all of this hub's")


class BurnIn(BaseModel):
    id: str
    name: str
    started_at: str
    started_by: str
    ended_at: str | None
    ended_by: str | None
    verdict: Verdict | None
    seconds: float = Field(description="How long it has run")
    progress: Progress | None = Field(None, description="Of one that runs, asked for by its id")


class BurnIns(BaseModel):
    burn_ins: list[BurnIn]
    next: str | None


def _shown(found: burn_ins.BurnIn, now: float, progress: Progress | None = None) -> BurnIn:
    times = {
        "started_at": rfc3339(found.started_at),
        "ended_at": found.ended_at and rfc3339(found.ended_at),
    }
    seconds = round((found.ended_at or now) - found.started_at, 3)
    return BurnIn.model_validate(vars(found) | times | {"seconds": seconds, "progress": progress})


async def _answer(audits: LiveAudits, report: Report, form: str) -> Response:
    render, kind = _FORMS[form]
    return Response(await audits.core.heavy_compute(lambda: render(report)), media_type=kind)


def audit_routes(audits: LiveAudits) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["audits"], route_class=CancellableRoute)

    @router.get("/audit", summary="Audit this hub's fabrics by its own config", **_REPORT)
    async def audit(
        _: Auditor,
        fabric: str | None = None,
        start: From = None,
        to: To = None,
        form: Form = "json",
    ) -> Response:
        report = await audits.audit(AuditOptions(), fabric, *parse_window(start, to))
        return await _answer(audits, report, form)

    @router.post(
        "/audit",
        summary="Audit against other criteria or another plan, or with benchmark logs",
        openapi_extra=body_limit(MAX_BYTES),
        **_REPORT,
    )
    async def audit_with(_: Auditor, new: NewAudit, form: Form = "json") -> Response:
        window = parse_window(new.start, new.to)
        return await _answer(audits, await audits.audit(new, new.fabric, *window), form)

    @router.get(
        "/cabling",
        summary="Every known link at its full speed, as a cabling plan in CSV",
        response_class=Response,
        responses={200: {"content": {"text/csv": {}}}},
    )
    async def cabling(_: Auditor, fabric: str | None = None) -> Response:
        text, warnings = await audits.cabling(fabric)
        return Response(
            text.encode(errors="replace"), media_type="text/csv", headers=warning_headers(warnings)
        )

    return router


def burn_in_routes(audits: LiveAudits) -> APIRouter:
    """Serve burn-ins. Their work goes on if the client leaves, since the report is kept."""
    router, core = APIRouter(prefix="/api/v1", tags=["audits"]), audits.core

    @router.post("/burn-ins", summary="Mark the start of a burn-in", status_code=201)
    async def start_burn_in(caller: Operator, new: NewBurnIn) -> BurnIn:
        return _shown(await audits.start(new.name, new.fabric, caller.name), core.clock())

    @router.get("/burn-ins", summary="List burn-ins, newest first")
    async def list_burn_ins(
        _: Viewer, limit: Annotated[int, Query(ge=1, le=1000)] = 200, cursor: Cursor = None
    ) -> BurnIns:
        before = parse_cursor(cursor, str)[0] if cursor else None
        found = await core.query(lambda c: burn_ins.page(c, before, limit + 1))
        return BurnIns(
            burn_ins=[_shown(each, core.clock()) for each in found[:limit]],
            next=make_cursor(found[limit - 1].id) if len(found) > limit else None,
        )

    @router.get("/burn-ins/{id}", summary="A burn-in, with its progress")
    async def get_burn_in(_: Viewer, id: str) -> BurnIn:
        found = await core.query(lambda c: burn_ins.find(c, id))
        running = found.ended_at is None and core.active
        return _shown(found, core.clock(), await audits.progress(found) if running else None)

    @router.post(
        "/burn-ins/{id}/end",
        summary="End a burn-in, audit its window and keep the report",
        openapi_extra=body_limit(MAX_BYTES),
        **_REPORT,
    )
    async def end_burn_in(
        caller: Operator, id: str, given: AuditOptions, form: Form = "json"
    ) -> Response:
        found = await core.query(lambda c: burn_ins.find(c, id))
        return await _answer(audits, await audits.end(found, given, caller.name), form)

    @router.get("/burn-ins/{id}/report", summary="The report that ended a burn-in", **_REPORT)
    async def burn_in_report(_: Auditor, id: str, form: Form = "json") -> Response:
        report = await core.heavy_query(lambda c: burn_ins.report_of(c, id))
        return await _answer(audits, report, form)

    @router.delete("/burn-ins/{id}", summary="Cancel a burn-in that runs", status_code=204)
    async def cancel_burn_in(caller: Operator, id: str) -> None:
        await core.query(lambda c: burn_ins.cancel(c, id, caller.name, core.clock()))

    return router
