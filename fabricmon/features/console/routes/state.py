"""Routes that show the fabrics as they are now. Names go in the query, since they hold slashes."""

import heapq
from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from fabricmon.detect.engine import Engine, Watched
from fabricmon.fabric.ports import Device
from fabricmon.features.console.live import details, overview
from fabricmon.features.demo.component import Simulating
from fabricmon.fleet.hub.collecting import Collecting
from fabricmon.fleet.hub.core import Core
from fabricmon.model.reading import DeviceKind
from fabricmon.util.selector import Selector
from fabricmon.util.text import suggest
from fabricmon.util.times import rfc3339, shown_time
from fabricmon.web.access import Viewer
from fabricmon.web.params import Cursor, make_cursor, parse_cursor

PageSize = Annotated[int, Query(ge=1, le=256, description="Rows in a page")]
Search = Annotated[str, Query(description="A part of the name, or a glob or host list")]


VERSION = version("fabricmon")


class CollectorStatus(BaseModel):
    name: str
    up: bool
    succeeded_at: str | None


class DaemonStatus(BaseModel):
    version: str
    now: str
    interval: float = Field(description="Seconds between collections")
    simulated: bool = Field(description="True in the demo")
    active: bool = Field(description="False on a standby hub, and while it loads its state")
    ready: bool
    history_trouble: str | None = Field(description="Why history cannot be written just now")
    collectors: list[CollectorStatus]


class FabricList(BaseModel):
    fabrics: list[overview.FabricSummary]


class DeviceList(BaseModel):
    devices: list[details.DeviceSummary]
    next: str | None


def state_routes(core: Core) -> APIRouter:
    router, engine, clock = APIRouter(tags=["live state"]), core.engine, core.clock

    @router.get("/api/v1/status", summary="How the daemon itself is doing")
    async def show_status(_: Viewer) -> DaemonStatus:
        return _status(core)

    @router.get("/api/v1/fabrics", summary="Each fabric's counts of ports and alerts")
    async def list_fabrics(_: Viewer) -> FabricList:
        watched = sorted(engine.watched.items())
        return FabricList(fabrics=[overview.summarise(each, clock()) for _name, each in watched])

    @router.get("/api/v1/map", summary="A fabric's hosts by rail")
    async def show_map(
        _: Viewer,
        fabric: str,
        search: Search = "",
        order: Literal["name", "trouble"] = "name",
        limit: PageSize = 64,
        cursor: Cursor = None,
    ) -> overview.RailMap:
        page = _page(cursor, limit)
        found = overview.rail_map(_fabric(engine, fabric), clock(), search, order != "name", page)
        found.next = _next_cursor(page, found.matching)
        return found

    @router.get("/api/v1/devices", summary="List hosts and switches, by fabric and name")
    async def list_devices(
        _: Viewer,
        fabric: str | None = None,
        kind: DeviceKind | None = None,
        search: Search = "",
        limit: PageSize = 64,
        cursor: Cursor = None,
    ) -> DeviceList:
        after = tuple(parse_cursor(cursor, str, str)) if cursor else ()
        fabrics = [each.fabric for each in _fabrics(engine, fabric)] if fabric else engine.fabrics
        is_wanted = overview.name_search(search)
        matches = (
            (each, device)
            for each in fabrics
            for device in each.ports.devices
            if kind in (None, device.kind)
            and is_wanted(device.name)
            and (each.name, device.name) > after
        )
        first = heapq.nsmallest(limit + 1, matches, key=lambda pair: (pair[0].name, pair[1].name))
        listed = [details.summarise_device(*pair, clock()) for pair in first[:limit]]
        following = make_cursor(listed[-1].fabric, listed[-1].name) if first[limit:] else None
        return DeviceList(devices=listed, next=following)

    @router.get("/api/v1/device", summary="One device, with its links")
    async def show_device(
        _: Viewer, fabric: str, device: str, limit: PageSize = 256, cursor: Cursor = None
    ) -> details.DeviceDetail:
        watched, page = _fabric(engine, fabric), _page(cursor, limit)
        found = details.describe_device(watched, _device(watched, device), clock(), page)
        found.next = _next_cursor(page, found.ports)
        return found

    @router.get("/api/v1/port", summary="One port and its far end, with values and recent series")
    async def show_port(_: Viewer, fabric: str, device: str, port: str) -> details.PortDetail:
        watched = _fabric(engine, fabric)
        owner = _device(watched, device)
        if not (found := watched.fabric.ports.find_port(device, port)):
            raise HTTPException(404, f"port: {owner.name} has no port {port[:255]}")
        return details.describe_port(watched, found, clock())

    return router


def _status(core: Core) -> DaemonStatus:
    return DaemonStatus(
        version=VERSION,
        now=rfc3339(core.clock()),
        interval=core.config.interval,
        simulated=any(isinstance(each, Simulating) for each in core.components),
        active=core.active,
        ready=core.ready,
        history_trouble=core.store.error,
        collectors=[
            CollectorStatus(
                name=name,
                up=health.success,
                succeeded_at=shown_time(health.last_success),
            )
            for each in core.components
            if isinstance(each, Collecting)
            for name, health in each.health.items()
        ],
    )


def _fabrics(engine: Engine, pattern: str) -> list[Watched]:
    wanted = Selector(pattern)
    if not (found := [each for name, each in engine.watched.items() if wanted.matches(name)]):
        hint = suggest(pattern, engine.watched)
        raise HTTPException(404, f"fabric: this hub watches no fabric called {pattern[:255]}{hint}")
    return found


def _fabric(engine: Engine, name: str) -> Watched:
    found = [engine.watched[name]] if name in engine.watched else _fabrics(engine, name)
    if len(found) > 1:
        raise HTTPException(400, f"fabric: {name[:255]} matches {len(found)} fabrics; name one")
    return found[0]


def _device(watched: Watched, name: str) -> Device:
    if not (device := watched.fabric.ports.find_device(name)):
        raise HTTPException(404, f"device: {watched.fabric.name} has no device {name[:255]}")
    return device


def _page(cursor: str | None, limit: int) -> slice:
    start = max(0, parse_cursor(cursor, int)[0]) if cursor else 0
    return slice(start, start + limit)


def _next_cursor(page: slice, rows: int) -> str | None:
    return make_cursor(page.stop) if page.stop < rows else None
