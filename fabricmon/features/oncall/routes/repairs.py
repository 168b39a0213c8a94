"""The repair list, and the links on it that are known."""

from dataclasses import dataclass
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from fabricmon.detect.alert import Severity
from fabricmon.fabric import names
from fabricmon.fabric.health.limits import FlapLimits
from fabricmon.features.oncall import known_issues, repairs
from fabricmon.features.oncall.condition import condition_of, worst_measure
from fabricmon.features.oncall.known_issues import KnownIssue
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.records import Timestamp
from fabricmon.features.oncall.repairs import RepairLink
from fabricmon.features.oncall.routes import common
from fabricmon.features.oncall.routes.common import Body, Duration, Name, Time, Words
from fabricmon.features.oncall.work_order import WorkOrder, end_facts, in_rack_order, tasks_of
from fabricmon.fleet.hub.core import Core
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.tables import known_links
from fabricmon.util.ids import new_id
from fabricmon.util.selector import Selector
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Caller, FabricOperator, FabricViewer
from fabricmon.web.alert_models import Place
from fabricmon.web.documents import OTHER_FORMATS, Format
from fabricmon.web.params import Cursor, Pattern, make_cursor, parse_cursor

MAX_MARKED = 500  # in one request


class NamedLink(Body):
    fabric: Name | None = Field(None, description="Needed where two fabrics have the name")
    device: Name
    port: Name | None = Field(description="Either end; null for an alert that names a device")

    def locate(self, core: Core, caller: Caller) -> RepairLink:
        return repairs.locate(
            core, self.fabric, names.Place(self.device, self.port), caller.confinement
        )


class NewKnownLinks(Body):
    links: list[NamedLink] = Field(min_length=1, max_length=MAX_MARKED)
    ticket: Name
    expires_at: Time | None = None
    duration: Duration | None = None
    comment: Words | None = None


@dataclass(frozen=True)
class KnownLink(known_issues.KnownLinkRecord):
    state: Literal["active", "expired", "ended"]


class KnownLinks(BaseModel):
    known_links: list[KnownLink]
    next: str | None = None


class Repair(BaseModel):
    rank: int
    fabric: str
    end: Place
    far_end: Place | None
    rail: str | None
    firing: bool = Field(description="If not, it is listed because its alerts come and go")
    kind: str
    severity: Severity
    summary: str
    action: str
    measure: str = Field(description="The one that is furthest past its limit")
    excess: float = Field(description="How many times past")
    since: Timestamp
    alert_id: str
    alerts: int = Field(description="In the last 7 days")
    gpu_hours: float | None = Field(description="Spent under those alerts")
    serials: list[str] = Field(
        description="Of the modules at its ends, when its alert last changed"
    )
    known: KnownLink | None


class RepairPage(BaseModel):
    links: list[Repair]
    next: str | None


Listed = tuple[int, repairs.BadLink, KnownLink | None]  # with its rank


def shown_known_link(issue: KnownIssue, now: float) -> KnownLink:
    record = {name: value for name, value in vars(issue).items() if name != "condition"}
    if issue.ended_at:
        return KnownLink("ended", **record)
    return KnownLink("expired" if now >= issue.expires_at else "active", **record)


def _repair(rank: int, link: repairs.BadLink, issue: KnownLink | None) -> Repair:
    alert, far = link.latest, link.latest.far_end
    excess, measure = worst_measure(alert)
    hours = [each.impact.gpu_hours for each in link.alerts if each.impact]
    ends = (end_facts(alert, None, end) for end in (alert.culprit, far))
    serials = (facts.get("module_serial", "").strip() for facts in ends)
    return Repair(
        rank=rank,
        fabric=alert.fabric,
        end=Place(device=alert.culprit.device, port=alert.culprit.port),
        far_end=Place(device=far.device, port=far.port) if far else None,
        rail=alert.rail,
        firing=link.firing,
        kind=alert.kind,
        severity=alert.current_severity,
        summary=alert.summary,
        action=alert.action,
        measure=measure,
        excess=float(f"{excess:.3g}"),
        since=min(each.began_at for each in link.alerts),
        alert_id=alert.id,
        alerts=len(link.alerts),
        gpu_hours=sum(hours) if hours else None,
        serials=list(dict.fromkeys(filter(None, serials))),
        known=issue,
    )


def _repair_list(
    connection: sa.Connection,
    fabric: str | None,
    is_known: bool | None,
    now: float,
    within: Confinement,
) -> list[Listed]:
    issues = {(issue.fabric, issue.place): issue for issue in known_issues.current(connection, now)}
    rows, bad = [], repairs.bad_links(connection, Selector(fabric or None), now, within)
    for rank, link in enumerate(repairs.ranked(bad), 1):
        keys = ((link.latest.fabric, end) for end in link.ends)
        issue = next(filter(None, map(issues.get, keys)), None)
        if is_known in (None, bool(issue)):
            rows.append((rank, link, shown_known_link(issue, now) if issue else None))
    return rows


def _work_order(core: Core, listed: list[Listed], now: float) -> WorkOrder:
    live = {each.name: each for each in core.engine.fabrics} if core.active else {}
    tasks = [
        task
        for rank, link, issue in listed
        for task in tasks_of(
            link.latest, live.get(link.latest.fabric), rank, issue.ticket if issue else None
        )
    ]
    return WorkOrder(made_at=rfc3339(now), tasks=in_rack_order(tasks))


def _flap_limits(core: Core, link: RepairLink) -> FlapLimits:
    """Return the link's limits, or the general ones if it belongs to another hub."""
    settings = core.engine.settings
    if not (watched := core.engine.watched.get(link.fabric)):
        return settings.rules.link_flap
    return settings.limits_for(watched.fabric).of(watched.fabric.ports.find(link.end)).link_flap


def _create_issues(
    connection: sa.Connection,
    links: list[tuple[RepairLink, FlapLimits]],
    new: NewKnownLinks,
    by: str,
    now: float,
) -> list[KnownIssue]:
    expires_at = common.end_time("expires_at", new.expires_at, new.duration, now, now)
    listed = repairs.bad_links(connection, Selector(None), now, UNCONFINED)
    by_end = {(each.latest.fabric, end): each for each in listed for end in each.ends}
    issues = {}
    for link, flaps in links:
        bad = next(filter(None, (by_end.get((link.fabric, end)) for end in link.ends)), None)
        if not bad and not link.end.port:
            raise HTTPException(400, f"port: required, as no alert names {link.end} as a whole")
        alerts = [each for each in bad.alerts if each.state == bad.latest.state] if bad else []
        ends = link.ends | (bad.ends if bad else set())
        issues[link.fabric, frozenset(ends)] = KnownIssue(
            id=new_id(now),
            fabric=link.fabric,
            device=link.end.device,
            port=link.end.port,
            ticket=new.ticket,
            comment=new.comment or "",
            created_at=now,
            created_by=by,
            expires_at=expires_at,
            ended_at=None,
            ended_because=None,
            condition=condition_of(alerts, flaps, bad.port_ids if bad else ()),
        )
    with_ends = [(issue, set(ends)) for (_, ends), issue in issues.items()]
    known_issues.create(connection, with_ends, now)
    return list(issues.values())


def repair_routes(manager: OnCallManager) -> APIRouter:
    router, core = APIRouter(tags=["on-call"]), manager.core

    @router.get("/api/v1/repairs", summary="The links that need repair, worst first")
    async def list_repairs(
        caller: FabricViewer,
        fabric: Pattern = None,
        is_known: Annotated[bool | None, Query(alias="known")] = None,
        limit: common.PageSize = 200,
        cursor: Cursor = None,
    ) -> RepairPage:
        after = parse_cursor(cursor, int)[0] if cursor else 0
        every = await core.query(
            lambda c: _repair_list(c, fabric, is_known, core.clock(), caller.confinement)
        )
        rest = [_repair(*each) for each in every if each[0] > after]
        following = make_cursor(rest[limit - 1].rank) if len(rest) > limit else None
        return RepairPage(links=rest[:limit], next=following)

    @router.get(
        "/api/v1/repairs/work-order",
        summary="The repairs by rack, with both ends, labels and parts",
        response_model=WorkOrder,
        responses=OTHER_FORMATS,
    )
    async def make_work_order(
        caller: FabricViewer,
        fabric: Pattern = None,
        is_known: Annotated[bool | None, Query(alias="known")] = None,
        format: Format = "json",
    ) -> Response:
        now, within = core.clock(), caller.confinement
        listed = await core.query(lambda c: _repair_list(c, fabric, is_known, now, within))
        order = _work_order(core, listed, now)
        return await core.heavy_compute(lambda: order.response(format, "work-order"))

    @router.get("/api/v1/known-links", summary="List the links marked as known, newest first")
    async def list_known_links(
        caller: FabricViewer,
        state: Literal["active", "all"] = "active",
        limit: common.PageSize = 200,
        cursor: Cursor = None,
    ) -> KnownLinks:
        now, query = core.clock(), known_links.select()
        query = query if state == "all" else query.where(known_issues.in_force(now))
        rows, following = await core.query(
            lambda c: common.newest_first(c, query, cursor, limit, caller.confinement)
        )
        shown = [shown_known_link(known_issues.decode(row), now) for row in rows]
        return KnownLinks(known_links=shown, next=following)

    @router.post("/api/v1/known-links", summary="Mute links until they worsen", status_code=201)
    async def mark_known_links(caller: FabricOperator, new: NewKnownLinks) -> KnownLinks:
        """Record a known issue for each link. If one is refused, none is recorded."""
        now, links = core.clock(), [named.locate(core, caller) for named in new.links]
        with_limits = [(link, _flap_limits(core, link)) for link in links]
        issues = await manager.write(
            lambda c: _create_issues(c, with_limits, new, caller.name, now)
        )
        return KnownLinks(known_links=[shown_known_link(issue, now) for issue in issues])

    @router.delete("/api/v1/known-links/{id}", summary="Take a link's mark away")
    async def forget_known_link(caller: FabricOperator, id: str) -> KnownLink:
        await common.require_row(core, caller, known_links, id, "known link")
        now = core.clock()
        issue = await manager.write(lambda c: known_issues.end(c, id, "removed", caller.name, now))
        return shown_known_link(issue, now)

    return router
