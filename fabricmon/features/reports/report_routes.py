"""The routes that serve reports as paged JSON, streamed CSV or printable HTML."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from fabricmon.features.reports import api_models
from fabricmon.features.reports.definition import Position
from fabricmon.features.reports.definitions import REPORTS, definition_of
from fabricmon.features.reports.filters import filter_warnings
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.render import report_page, sections
from fabricmon.features.reports.request import ReportRequest, settle
from fabricmon.fleet.hub.core import Core
from fabricmon.web.access import FabricViewer
from fabricmon.web.disconnects import CancellableRoute
from fabricmon.web.params import make_cursor, parse_cursor, warning_headers

MAX_COMMITS_FOR_A_REPORT = 200
MAX_PAUSED, PAUSE_SECONDS = 2, 10.0
_CURSOR = (str, float, float, str, float, str)


async def refresh(core: Core, reports: Iterable[str]) -> None:
    """Commit all that these reports would show."""
    signals = {name for each in reports for name in definition_of(each).hourly_signals}
    await commit_all(core, signals)


async def commit_all(core: Core, signals: Collection[str]) -> None:
    """Commit the history, with the summaries of these signals.

    While the database cannot be written, a report shows what is stored, with its coverage.
    """
    if not core.active or core.store.error:
        return
    core.inbox.flush()
    core.history.want_summaries(signals)
    for _ in range(MAX_COMMITS_FOR_A_REPORT):
        if not await core.commit() or not core.history.behind:
            return


def csv_response(name: str, chunks: AsyncIterator[bytes]) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="fabricmon-{name}.csv"'}
    return StreamingResponse(chunks, media_type="text/csv", headers=disposition)


class _Answers:
    def __init__(self, core: Core) -> None:
        self._core, self._query, self._clock = core, core.heavy_query, core.clock
        self._paused: dict[str, Reader] = {}  # by the cursor that would carry each on

    async def _settle(self, request: ReportRequest) -> ReportRequest:
        return await self._query(lambda connection: settle(connection, request, self._clock()))

    async def report(
        self, request: ReportRequest, paging: api_models.Paging, summary: bool = False
    ) -> Response:
        """Serve a report; or with `summary`, the page of all reports."""
        if paging.cursor and paging.format != "json":
            raise HTTPException(400, f"cursor: format={paging.format} has no pages")
        warnings = []
        if not paging.cursor:
            await refresh(self._core, [each.report for each in sections(request, summary)])
            if request.filters:
                warnings = await self._query(lambda c: filter_warnings(c, request))
        if paging.format == "json":
            response = await self._json(request, paging, warnings)
        elif paging.format == "csv":
            response = await self._csv(await self._settle(request))
        else:
            requests = sections(await self._settle(request), summary)
            page = await self._query(lambda c: report_page(c, requests, self._clock(), warnings))
            response = HTMLResponse(page)
        response.headers.update(warning_headers(warnings))
        return response

    async def _json(
        self, request: ReportRequest, paging: api_models.Paging, warnings: list[str]
    ) -> Response:
        """Serve one page. The cursor holds the window, or that would move with the clock."""
        timeless = ascii(replace(request, start=None, end=None))
        asked = hashlib.sha256(timeless.encode()).hexdigest()[:8]
        position = Position()
        if paging.cursor:
            its, start, end, *rest = parse_cursor(paging.cursor, *_CURSOR)
            if its != asked or start > end:
                raise HTTPException(400, "cursor: it belongs to another report or other filters")
            request = replace(request, start=start, end=end)
            position = Position(*rest)
        request = await self._settle(request)

        reader = self._paused.pop(paging.cursor or "", None) or Reader(request)

        def encoded(connection: sa.Connection) -> tuple[bytes, str | None]:
            rows, following = reader.read(connection, position, paging.limit)
            cursor = make_cursor(asked, *request.window, *following) if following else None
            whole = request.heading() | {"warnings": warnings, "rows": rows, "next": cursor}
            try:
                return msgspec.json.encode(whole), cursor
            except UnicodeEncodeError:  # a lone surrogate in an event's detail
                return json.dumps(whole).encode(), cursor

        body, cursor = await self._query(encoded)
        if cursor:
            self._pause(cursor, reader)
        return Response(body, media_type="application/json")

    def _pause(self, cursor: str, reader: Reader) -> None:
        """Keep a reader briefly, so that the next page need not sort the fabric's ports again."""
        self._paused[cursor] = reader
        if len(self._paused) > MAX_PAUSED:
            del self._paused[next(iter(self._paused))]
        asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._paused.pop, cursor, None)

    async def _csv(self, request: ReportRequest) -> Response:
        reader = Reader(replace(request, zeros=True))
        # The first piece is read before the status line is sent, so that it can still be an error.
        first = await self._query(partial(reader.read_csv, position=Position()))

        async def chunks() -> AsyncIterator[bytes]:
            lines, position = first
            yield lines
            while position:
                lines, position = await self._query(partial(reader.read_csv, position=position))
                yield lines

        return csv_response(request.report, chunks())


def report_routes(core: Core) -> APIRouter:
    router = APIRouter(tags=["reports"], route_class=CancellableRoute)
    answers = _Answers(core)

    def add_route(name: str, summary: str) -> None:
        async def report(caller: FabricViewer, asked: api_models.ReportQuery) -> Response:
            return await answers.report(asked.request(name, caller.confinement), asked)

        report.__annotations__["asked"] = Annotated[api_models.query_model(name), Query()]
        router.add_api_route(
            f"/api/v1/reports/{name}",
            report,
            name=name,
            summary=summary,
            response_model=api_models.ReportPage.__class_getitem__(definition_of(name).row_model),
            responses={200: {"content": {"text/csv": {}, "text/html": {}}}},
        )

    for name, text in REPORTS.items():
        add_route(name, text)

    @router.get(
        "/api/v1/reports/summary",
        summary="All reports on one printable page",
        response_class=HTMLResponse,
    )
    async def summary(
        caller: FabricViewer, asked: Annotated[api_models.Scope, Query()]
    ) -> Response:
        as_page = api_models.Paging(format="html")
        return await answers.report(
            asked.request("errors", caller.confinement), as_page, summary=True
        )

    return router
