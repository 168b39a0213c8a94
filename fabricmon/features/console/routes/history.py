"""The route for the history of a link, a device or a fabric."""

from functools import partial

from fastapi import APIRouter, HTTPException

from fabricmon.features.console.past import levels
from fabricmon.features.console.past.history import History, history_start, read_history
from fabricmon.features.console.past.scope import Steps
from fabricmon.features.console.routes.state import find_device, find_fabric, find_port
from fabricmon.features.reports.report_routes import commit_all
from fabricmon.fleet.hub.core import Core
from fabricmon.storage.history.periods import HOUR, MINUTE
from fabricmon.storage.sql import storable
from fabricmon.web.access import FabricViewer
from fabricmon.web.disconnects import CancellableRoute
from fabricmon.web.params import From, To, parse_window


def history_routes(core: Core) -> APIRouter:
    router = APIRouter(tags=["reports"], route_class=CancellableRoute)

    @router.get("/api/v1/history", summary="The past of a link, device or fabric, for charts")
    async def show_history(
        caller: FabricViewer,
        fabric: str,
        device: str | None = None,
        port: str | None = None,
        start: From = None,
        to: To = None,
    ) -> History:
        """Give about 400 steps at most. By default, they cover all the history that is kept."""
        if port and not device:
            raise HTTPException(400, "device: required with `port`")
        first, last = parse_window(start, to)
        watched = find_fabric(core.engine, caller, fabric)
        name, table = storable(watched.fabric.name), watched.fabric.table
        owner = storable(find_device(watched, device).name) if device else None
        port_id = find_port(watched, device, port).id if device and port else None
        if (kept_since := await core.query(partial(history_start, fabric=name))) is None:
            raise HTTPException(404, f"fabric: no history of {name} is stored yet")
        now = core.clock()
        steps = _steps(first, last, kept_since, now)
        if steps.end > now - HOUR:
            core.history.want_minutes()
            by_minute = levels.is_by_minute(steps, watched.fabric.ports.last_id + 1)
            await commit_all(core, [] if by_minute else levels.signals_of(levels.RATES))
        fresh_ids = table.id[table.fresh_until >= now]
        return await core.heavy_query(
            lambda connection: read_history(
                connection, name, owner, port_id,
                steps=steps, kept_since=kept_since, fresh_ids=fresh_ids, now=now,
            )
        )  # fmt: skip

    return router


def _steps(start: float | None, end: float | None, kept_since: float, now: float) -> Steps:
    """Fill in a window. It ends now at the latest, and has one step at least."""
    if start is not None and start > now:
        raise HTTPException(400, "from: that time has not come yet")
    end = now if end is None else min(max(end, MINUTE), now)
    start = kept_since if start is None else max(start, 0)
    return Steps.over(min(start, end - 1), end)
