"""The routes for records that never change: sealed reports, and the log."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from fabricmon.features.reports import seals
from fabricmon.features.reports.api_models import (
    LogPage,
    NewSeal,
    Seal,
    SealCheck,
    SealedReport,
    SealPage,
)
from fabricmon.features.reports.report_routes import csv_response, refresh
from fabricmon.features.reports.request import Row
from fabricmon.fleet.hub.core import Core
from fabricmon.storage import log
from fabricmon.util import spreadsheet
from fabricmon.web.access import Auditor, Caller, FabricAuditor
from fabricmon.web.disconnects import CancellableRoute
from fabricmon.web.params import (
    MAX_ROWS,
    Cursor,
    From,
    Limit,
    To,
    make_cursor,
    parse_cursor,
    parse_window,
)

SEALS = "/api/v1/reports/seals"


def _found(seal: str, value: Any) -> Any:
    if not value:
        raise HTTPException(404, f"no seal has the id {seal[:64]}")
    return value


async def amend(core: Core, seal: str) -> None:
    """Store an amendment, if late data has changed a sealed report."""
    if described := await core.query(lambda c: seals.describe(c, [seal])):
        await refresh(core, [described[0]["report"]])
        if draft := await core.heavy_query(lambda c: seals.draft_amendment(c, seal, core.clock())):
            await core.query(lambda c: seals.store(c, draft))


def seal_routes(core: Core) -> APIRouter:
    query, heavy_query, clock = core.query, core.heavy_query, core.clock
    router = APIRouter(tags=["reports"], route_class=CancellableRoute)

    async def require(caller: Caller, seal: str) -> None:
        _found(seal, await query(lambda c: seals.is_within(c, seal, caller.confinement)))

    @router.post(SEALS, summary="Seal a report", status_code=201, response_model=Seal)
    async def create_seal(caller: FabricAuditor, asked: NewSeal) -> Row:
        request = asked.request(asked.report, caller.confinement)
        await refresh(core, [request.report])
        draft = await heavy_query(lambda c: seals.draft_seal(c, request, clock(), caller.name))
        await query(lambda c: seals.store(c, draft))
        return (await query(lambda c: seals.describe(c, [draft["id"]])))[0]

    @router.get(SEALS, summary="List the seals, oldest first", response_model=SealPage)
    async def list_seals(caller: FabricAuditor, cursor: Cursor = None, limit: Limit = 100) -> Row:
        after = parse_cursor(cursor, str)[0] if cursor else ""
        ids = await query(lambda c: seals.list_ids(c, after, limit + 1, within=caller.confinement))
        found = await query(lambda c: seals.describe(c, ids))
        following = make_cursor(found[limit - 1]["id"]) if len(found) > limit else None
        return {"seals": found[:limit], "next": following}

    @router.get(SEALS + "/{id}", summary="A seal, with its amendments to date", response_model=Seal)
    async def get_seal(caller: FabricAuditor, id: str) -> Any:
        await require(caller, id)
        await amend(core, id)
        return _found(id, await query(lambda c: seals.describe(c, [id])))[0]

    @router.get(
        SEALS + "/{id}/content",
        summary="The very bytes that were hashed",
        response_model=SealedReport,
    )
    async def get_seal_content(
        caller: FabricAuditor, id: str, amendment: Annotated[int, Query(ge=0, le=10**9)] = 0
    ) -> Response:
        await require(caller, id)
        content = await heavy_query(lambda c: seals.content(c, id, amendment))
        if content is None and amendment:
            raise HTTPException(404, f"amendment: there is no number {amendment} of {id[:64]}")
        if content == b"":
            raise HTTPException(409, "the stored content is damaged; restore a backup")
        return Response(_found(id, content), media_type="application/json")

    @router.get(
        SEALS + "/{id}/verify", summary="Check a seal against a hash", response_model=SealCheck
    )
    async def verify_seal(
        caller: FabricAuditor, id: str, sha256: Annotated[str, Query(pattern=seals.HASH_PATTERN)]
    ) -> Any:
        await require(caller, id)
        await amend(core, id)
        return _found(id, await heavy_query(lambda c: seals.verify(c, id, sha256)))

    return router


def log_routes(core: Core) -> APIRouter:
    router = APIRouter(tags=["reports"], route_class=CancellableRoute)

    @router.get(
        "/api/v1/log",
        summary="Who changed what, and when",
        response_model=LogPage,
        responses={200: {"content": {"text/csv": {}}}},
    )
    async def read_log(
        _: Auditor,
        start: From = None,
        to: To = None,
        actor: str | None = None,
        action: Annotated[str | None, Query(description="As `alert.opened`, or `alert`")] = None,
        subject: str | None = None,
        format: Literal["json", "csv"] = "json",
        cursor: Cursor = None,
        limit: Limit = 1000,
    ) -> Response:
        window = parse_window(start, to)
        filters = {"actor": actor, "action": action, "subject": subject}

        async def read(after: int, most: int) -> list[Row]:
            return await core.heavy_query(lambda c: log.read(c, window, filters, after, most))

        await refresh(core, [])
        first = parse_cursor(cursor, int)[0] if cursor else 0
        found = await read(first, limit + 1 if format == "json" else MAX_ROWS)
        if format == "json":
            following = make_cursor(found[limit - 1]["id"]) if len(found) > limit else None
            page = json.dumps({"entries": found[:limit], "next": following})
            return Response(page, media_type="application/json")

        async def chunks(entries: list[Row]) -> AsyncIterator[bytes]:
            yield spreadsheet.header(log.COLUMNS)
            while entries:
                yield await asyncio.to_thread(spreadsheet.lines, log.COLUMNS, entries)
                entries = await read(entries[-1]["id"], MAX_ROWS)

        return csv_response("log", chunks(found))

    return router
