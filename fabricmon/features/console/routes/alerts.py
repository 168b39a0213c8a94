"""List alerts, and show one."""

import asyncio
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response

from fabricmon.detect.alert import Severity
from fabricmon.detect.registry import KINDS
from fabricmon.features.console.alert_search import AlertFinder, Search
from fabricmon.util.selector import MAX_VALUES, DeviceSelector, Selector
from fabricmon.util.text import suggest
from fabricmon.web.access import TenantViewer
from fabricmon.web.alert_models import Alert, AlertPage
from fabricmon.web.params import (
    Cursor,
    From,
    Names,
    To,
    make_cursor,
    parse_cursor,
    parse_window,
)

MAX_ALERTS = 1000
Values = Annotated[list[str], Query(default_factory=list, max_length=MAX_VALUES)]
_KINDS: dict[str, Any] = {"items": {"type": "string", "enum": list(KINDS)}}


def alert_routes(finder: AlertFinder) -> APIRouter:
    router = APIRouter(tags=["alerts"])

    @router.get("/api/v1/alerts", summary="List alerts, newest first", response_model=AlertPage)
    async def list_alerts(
        caller: TenantViewer,
        *,
        state: Literal["firing", "resolved"] | None = None,
        kind: Annotated[list[str], Query(default_factory=list, json_schema_extra=_KINDS)],
        severity: Annotated[list[Severity], Query(default_factory=list)],
        fabric: Names = None,
        device: Names = None,
        job: Values,
        tenant: Values,
        start: From = None,
        to: To = None,
        brief: Annotated[
            bool,
            Query(
                description="Leave `evidence`, `affected`, `hosts` and `timeline` empty, "
                "and of `members` keep only the causes and the link's two ends"
            ),
        ] = False,
        limit: Annotated[int, Query(ge=1, le=MAX_ALERTS)] = 200,
        cursor: Cursor = None,
    ) -> Response:
        """List alerts. A window selects those that were firing at some time within it.

        `device` matches either end of the link, by its short or full name. `job` and `tenant`
        select the alerts that had one of their hosts as a member while they ran.
        """
        for name in (name for name in kind if name not in KINDS):
            raise HTTPException(400, f"kind: no kind is called {name[:64]}{suggest(name, KINDS)}")
        window = parse_window(start, to)
        search = Search(
            within=caller.confinement,
            state=state,
            kinds=kind,
            severities=severity,
            fabrics=Selector(fabric),
            devices=DeviceSelector(device),
            jobs=await finder.placements(job, tenant, window, caller.confinement),
            start=window[0],
            end=window[1],
            before=tuple(parse_cursor(cursor, float, str)) if cursor else None,
            limit=limit,
            brief=brief,
        )
        found = await finder.find(search)
        following = make_cursor(float(found.next[0]), found.next[1]) if found.next else None
        page: dict[str, Any] = {"alerts": found.alerts, "next": following}
        return await _json(page | ({"from_memory": True} if found.from_memory else {}))

    @router.get("/api/v1/alerts/{id}", summary="One alert, with its timeline", response_model=Alert)
    async def show_alert(caller: TenantViewer, id: str) -> Response:
        found = await finder.find(Search(within=caller.confinement, id=id))
        if not found.alerts:
            raise HTTPException(404, f"no alert has the id {id[:64]}")
        return await _json(found.alerts[0])

    return router


async def _json(content: Any) -> Response:
    """Encode JSON on another thread, since a page of alerts can be megabytes."""
    body = await asyncio.to_thread(msgspec.json.encode, content)
    return Response(body, media_type="application/json")
