"""Routes that show the fabrics as they are now. Names go in the query, since they hold slashes."""

import heapq
from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from fabricmon.detect.engine import Engine, Watched
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.features.audit.component import Auditing
from fabricmon.features.console.live import details, overview
from fabricmon.features.console.live.devices import EXPOSED, DeviceStates, DeviceSummary
from fabricmon.features.console.live.topology import Topology, draw_topology
from fabricmon.features.demo.component import Simulating
from fabricmon.features.notify.component import Notify
from fabricmon.fleet.hub.collecting import Collecting
from fabricmon.fleet.hub.core import Core
from fabricmon.model.reading import DeviceKind
from fabricmon.util.selector import Selector
from fabricmon.util.text import suggest
from fabricmon.util.times import rfc3339, shown_time
from fabricmon.web.access import Caller, FabricViewer, TenantViewer
from fabricmon.web.params import Cursor, make_cursor, parse_cursor

PageSize = Annotated[int, Query(ge=1, le=256, description="Rows in a page")]
Search = Annotated[str, Query(description="A part of the name, or a glob or host list")]
Order = Literal["name", "trouble"]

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
    grafana_url: str | None
    collectors: list[CollectorStatus]


class FabricList(BaseModel):
    fabrics: list[overview.FabricSummary]


class DeviceList(BaseModel):
    devices: list[DeviceSummary]
    matching: int = Field(description="Devices on all pages")
    troubled: int = Field(description="Those at fault, victims, stale or with a link down")
    next: str | None


def state_routes(core: Core) -> APIRouter:
    router, engine, clock = APIRouter(tags=["live state"]), core.engine, core.clock

    @router.get("/api/v1/status", summary="How the daemon itself is doing")
    async def show_status(caller: TenantViewer) -> DaemonStatus:
        status = _status(core)
        if caller.confinement:  # these name the site's own systems
            status.collectors, status.grafana_url = [], None
            status.history_trouble = status.history_trouble and "the database cannot be written"
        return status

    @router.get("/api/v1/fabrics", summary="Each fabric's counts of ports and alerts")
    async def list_fabrics(caller: TenantViewer) -> FabricList:
        watched = sorted(live_fabrics(engine, caller).items())
        return FabricList(fabrics=[overview.summarise(each, clock()) for _name, each in watched])

    @router.get("/api/v1/map", summary="A fabric's hosts by rail")
    async def show_map(
        caller: FabricViewer,
        fabric: str,
        search: Search = "",
        order: Order = "name",
        limit: PageSize = 64,
        cursor: Cursor = None,
    ) -> overview.RailMap:
        page = _page(cursor, limit)
        found = overview.rail_map(
            find_fabric(engine, caller, fabric), clock(), search, order != "name", page
        )
        found.next = _next_cursor(page, found.matching)
        return found

    @router.get("/api/v1/topology", summary="A fabric's tiers, and the links between them")
    async def show_topology(
        caller: FabricViewer,
        *,
        fabric: str,
        columns: Annotated[int, Query(ge=4, le=32, description="Most nodes in a tier")] = 16,
        first: Annotated[str | None, Query(description="Show what is around this device")] = None,
        last: Annotated[str | None, Query(description="And its tier's devices up to this")] = None,
        alert: Annotated[str | None, Query(description="Show this alert's devices first")] = None,
    ) -> Topology:
        watched, leaves = (
            find_fabric(engine, caller, fabric),
            core.component(Auditing).config.audit.leaves,
        )
        between = (
            (find_device(watched, first), find_device(watched, last or first)) if first else None
        )
        return draw_topology(DeviceStates(watched, clock()), leaves, columns, between, alert)

    @router.get("/api/v1/devices", summary="List hosts and switches, by name or by trouble")
    async def list_devices(
        caller: FabricViewer,
        *,
        fabric: str | None = None,
        kind: DeviceKind | None = None,
        search: Search = "",
        order: Order = "name",
        limit: PageSize = 64,
        cursor: Cursor = None,
    ) -> DeviceList:
        live = live_fabrics(engine, caller)
        fabrics = _fabrics(live, fabric) if fabric else live.values()
        is_wanted = overview.name_search(search)
        matches = [
            (trouble, states, device)
            for states in (DeviceStates(each, clock()) for each in fabrics)
            for device, trouble in zip(states.index.devices, states.trouble.tolist(), strict=True)
            if kind in (None, device.kind) and is_wanted(device.name)
        ]
        return _device_page(matches, order, limit, cursor)

    @router.get("/api/v1/device", summary="One device, with its links")
    async def show_device(
        caller: FabricViewer,
        fabric: str,
        device: str,
        order: Order = "name",
        limit: PageSize = 256,
        cursor: Cursor = None,
    ) -> details.DeviceDetail:
        watched, page = find_fabric(engine, caller, fabric), _page(cursor, limit)
        found = details.describe_device(
            watched, find_device(watched, device), clock(), order != "name", page
        )
        found.next = _next_cursor(page, found.ports)
        return found

    @router.get("/api/v1/port", summary="One port and its far end, with values and recent series")
    async def show_port(
        caller: FabricViewer, fabric: str, device: str, port: str
    ) -> details.PortDetail:
        watched = find_fabric(engine, caller, fabric)
        return details.describe_port(watched, find_port(watched, device, port), clock())

    return router


def _device_page(
    matches: list[tuple[int, DeviceStates, Device]], order: Order, limit: int, cursor: str | None
) -> DeviceList:
    """Return the page that follows the cursor. Each match starts with its level of trouble."""

    def position(trouble: int, fabric: str, name: str) -> tuple[int, str, tuple[str, ...], str]:
        return -trouble if order == "trouble" else 0, fabric, natural_order(name), name

    after = position(*parse_cursor(cursor, int, str, str)) if cursor else ()
    placed = ((position(m[0], m[1].fabric.name, m[2].name), m) for m in matches)
    first = heapq.nsmallest(limit + 1, (each for each in placed if each[0] > after))
    page = [match for _, match in first[:limit]]
    listed = [states.summarise(device) for _, states, device in page]
    return DeviceList(
        devices=listed,
        matching=len(matches),
        troubled=sum(trouble > EXPOSED for trouble, *_ in matches),
        next=make_cursor(page[-1][0], listed[-1].fabric, listed[-1].name)
        if first[limit:]
        else None,
    )


def _status(core: Core) -> DaemonStatus:
    return DaemonStatus(
        version=VERSION,
        now=rfc3339(core.clock()),
        interval=core.config.interval,
        simulated=any(isinstance(each, Simulating) for each in core.components),
        active=core.active,
        ready=core.ready,
        history_trouble=core.store.error,
        grafana_url=core.component(Notify).config.notify.grafana_url,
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


def live_fabrics(engine: Engine, caller: Caller) -> dict[str, Watched]:
    """Return the fabrics whose live state the caller may see. A tenant shares them with others."""
    return {} if caller.confinement.tenants else caller.confinement.of_fabrics(engine.watched)


def _fabrics(live: dict[str, Watched], pattern: str) -> list[Watched]:
    wanted = Selector(pattern)
    if not (found := [each for name, each in live.items() if wanted.matches(name)]):
        hint = suggest(pattern, live)
        raise HTTPException(404, f"fabric: this hub watches no fabric called {pattern[:255]}{hint}")
    return found


def find_fabric(engine: Engine, caller: Caller, name: str) -> Watched:
    live = live_fabrics(engine, caller)
    found = [live[name]] if name in live else _fabrics(live, name)
    if len(found) > 1:
        raise HTTPException(400, f"fabric: {name[:255]} matches {len(found)} fabrics; name one")
    return found[0]


def find_device(watched: Watched, name: str) -> Device:
    if not (device := watched.fabric.ports.find_device(name)):
        raise HTTPException(404, f"device: {watched.fabric.name} has no device {name[:255]}")
    return device


def find_port(watched: Watched, device: str, name: str) -> Port:
    owner = find_device(watched, device)
    if not (port := watched.fabric.ports.find_port(device, name)):
        raise HTTPException(404, f"port: {owner.name} has no port {name[:255]}")
    return port


def _page(cursor: str | None, limit: int) -> slice:
    start = max(0, parse_cursor(cursor, int)[0]) if cursor else 0
    return slice(start, start + limit)


def _next_cursor(page: slice, rows: int) -> str | None:
    return make_cursor(page.stop) if page.stop < rows else None
