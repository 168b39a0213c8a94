"""Silences and maintenance windows."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from fabricmon.detect.registry import KINDS, check_kind
from fabricmon.fabric.plans.loader import parse_plan
from fabricmon.fabric.plans.plan import MAX_BYTES
from fabricmon.features.oncall import maintenance, silences, window_plans
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.post_check import Outcome
from fabricmon.features.oncall.records import Timestamp
from fabricmon.features.oncall.routes import common
from fabricmon.features.oncall.routes.common import Body, Devices, Duration, Time, Words
from fabricmon.features.oncall.silence_matcher import SilenceMatcher, unknown_names
from fabricmon.fleet.hub.core import Core
from fabricmon.util.ids import new_id
from fabricmon.util.selector import Selector, check_patterns, is_pattern
from fabricmon.util.text import counted
from fabricmon.web.access import Caller, FabricOperator, FabricViewer
from fabricmon.web.alert_models import Place
from fabricmon.web.guards import body_limit
from fabricmon.web.params import AttachedFile, Cursor, parse_time, warning_headers

MAX_BACKDATED = 86400

Pattern = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=4000),
    AfterValidator(check_patterns),
]
Kind = Annotated[str, AfterValidator(check_kind), Field(json_schema_extra={"enum": list(KINDS)})]


class NewSilence(Body):
    """An alert must match every selector that is given. Each takes a name, glob or host list."""

    fabric: Pattern | None = None
    device: Devices | None = None
    port: Pattern | None = Field(None, description="Needs `device`")
    rail: Pattern | None = None
    kind: Kind | None = None
    starts_at: Time | None = Field(None, description="By default now; at most a day ago")
    ends_at: Time | None = None
    duration: Duration | None = None
    comment: Words
    maintenance: bool = Field(False, description="Planned work: see the on-call manual")
    plan: AttachedFile | None = Field(None, description="The cabling plan from its start on")


class Problem(BaseModel):
    outcome: Outcome
    end: Place
    far_end: Place | None
    text: str


class PostCheckResult(BaseModel):
    fabric: str
    closed_at: Timestamp | None = Field(None, description="Null while the window is open there")
    links: int | None = Field(None, description="Those that were in use before the window")
    counts: dict[Outcome, int] = {}
    problems: list[Problem] = Field([], description="The first 2,000; left out of a list")


@dataclass(frozen=True)
class Silence(silences.Silence):
    state: silences.State
    closings: Annotated[
        list[PostCheckResult], Field(description="Of a maintenance window, for each fabric")
    ]
    plans: Annotated[
        list[window_plans.PlanRecord], Field(description="What a window brings, for each fabric")
    ]


@dataclass(frozen=True)
class MadeSilence(Silence):
    ports: Annotated[
        int | None, Field(description="Port ends that it covers now; null if not known here")
    ]
    partly_covered: Annotated[
        list[str],
        Field(
            description="Alerts that stay unmuted, as it covers only some of their links or devices"
        ),
    ]
    unknown_devices: Annotated[list[str], Field(description="Its names that no device has now")]


class SilencePage(BaseModel):
    silences: list[Silence]
    next: str | None


def shown_silences(
    connection: sa.Connection, found: list[silences.Silence], now: float, in_full: bool = True
) -> list[Silence]:
    closings: dict[str, list[PostCheckResult]] = {each.id: [] for each in found}
    for (key, fabric), check in sorted(maintenance.post_checks(connection, closings).items()):
        shown = msgspec.to_builtins(check or {}) | ({} if in_full else {"problems": []})
        closings[key].append(PostCheckResult(fabric=fabric, **shown))
    plans = window_plans.records(connection, closings)
    return [Silence(s.state_at(now), closings[s.id], plans[s.id], **asdict(s)) for s in found]


def is_within(core: Core, fabric: str | None, caller: Caller) -> bool:
    """Return whether a silence with this `fabric` can reach only the caller's fabrics."""
    if not (within := caller.confinement):
        return True
    if not fabric or is_pattern(fabric):
        return False
    reached = filter(Selector(fabric).matches, list(core.engine.watched))  # in any case
    return all(map(within.has_fabric, (fabric, *reached)))


async def _require(core: Core, caller: Caller, silence_id: str) -> None:
    """Refuse a silence that reaches beyond the caller's fabrics, as if there were none."""
    if caller.confinement:
        silence = await core.query(lambda connection: silences.get(connection, silence_id))
        if not is_within(core, silence.fabric, caller):
            raise HTTPException(404, "no silence has this id")


def _new_silence(new: NewSilence, by: str, now: float) -> silences.Silence:
    selectors = {name: getattr(new, name) for name in silences.SELECTORS}
    if not any(selectors.values()):
        raise HTTPException(400, "give a fabric, device, rail or kind; the fabric * is everything")
    if new.port and not new.device:
        raise HTTPException(400, "port: it needs a device; the device * is every one")
    if new.plan and not new.maintenance:
        raise HTTPException(400, "plan: only a maintenance window can bring one")
    start = parse_time("starts_at", new.starts_at)
    start = now if start is None else start
    if start < now - MAX_BACKDATED:
        raise HTTPException(400, "starts_at: it may be at most a day ago")
    return silences.Silence(
        id=new_id(now),
        **selectors,
        maintenance=new.maintenance,
        starts_at=start,
        ends_at=common.end_time("ends_at", new.ends_at, new.duration, start, now),
        comment=new.comment,
        created_at=now,
        created_by=by,
        ended_by=None,
    )


def _reach(
    manager: OnCallManager, silence: silences.Silence
) -> tuple[int | None, list[str], list[str]]:
    """Return how many ports a silence covers, its partly covered alerts and its unknown names."""
    core = manager.core
    if not core.active or (core.fabrics and silence.fabric not in core.fabrics):
        return None, [], []
    fabrics = [each for each in core.engine.fabrics if silence.fabrics.allows(each.name)]
    matchers = [SilenceMatcher(silence, fabric) for fabric in fabrics]
    partly = [key for matcher in matchers for key in manager.partly_covered(matcher)]
    return (
        sum(len(matcher.rows) for matcher in matchers),
        partly,
        unknown_names(fabrics, silence.device),
    )


def _plan_warnings(manager: OnCallManager, plans: list[window_plans.PlanRecord]) -> Iterator[str]:
    """Warn of a plan that seems to hold only the cables that change."""
    for each in plans:
        watched = manager.core.engine.watched.get(each.fabric)
        cabling = watched.fabric.intent.cabling if watched else None
        if cabling and 2 * each.links < cabling.size:
            yield (
                f"this plan of {counted(each.links, 'link')} replaces one of {cabling.size:,}. If "
                "it should list all cables, end the window with --drop-plan."
            )


def silence_routes(manager: OnCallManager) -> APIRouter:
    router, core = APIRouter(tags=["on-call"]), manager.core

    @router.get("/api/v1/silences", summary="List silences and maintenance windows, newest first")
    async def list_silences(
        caller: FabricViewer,
        state: Annotated[
            Literal["pending", "active", "ended", "open"] | None,
            Query(description="`open` is pending or active"),
        ] = None,
        limit: common.PageSize = 200,
        cursor: Cursor = None,
    ) -> SilencePage:
        now = core.clock()

        def work(connection: sa.Connection) -> SilencePage:
            query = silences.in_state(state, now)
            if caller.confinement:
                column = query.selected_columns.fabric
                named = connection.scalars(sa.select(column).distinct())
                query = query.where(column.in_([n for n in named if is_within(core, n, caller)]))
            rows, following = common.newest_first(connection, query, cursor, limit)
            found = [silences.Silence(**row._asdict()) for row in rows]
            return SilencePage(
                silences=shown_silences(connection, found, now, False), next=following
            )

        return await core.query(work)

    @router.post(
        "/api/v1/silences",
        summary="Mute alerts, or plan maintenance",
        status_code=201,
        openapi_extra=body_limit(MAX_BYTES),
    )
    async def create_silence(
        caller: FabricOperator, new: NewSilence, response: Response
    ) -> MadeSilence:
        if not is_within(core, new.fabric, caller):
            raise HTTPException(403, "fabric: name one of the fabrics that this token is for")
        now = core.clock()
        silence = _new_silence(new, caller.name, now)
        file = new.plan
        plan = await core.heavy_compute(lambda: parse_plan(file.text, file.name)) if file else None

        def create(connection: sa.Connection) -> list[window_plans.PlanRecord]:
            silences.create(connection, silence)
            if file and plan:
                window_plans.attach(connection, silence, plan, file.text)
            return window_plans.records(connection, [silence.id])[silence.id]

        plans = await manager.write(create)
        response.headers.update(warning_headers(list(_plan_warnings(manager, plans))))
        reach = _reach(manager, silence)
        return MadeSilence(silence.state_at(now), [], plans, *reach, **asdict(silence))

    @router.get("/api/v1/silences/{id}", summary="One silence, with a window's closing list")
    async def show_silence(caller: FabricViewer, id: str) -> Silence:
        await _require(core, caller, id)
        return await core.query(lambda c: shown_silences(c, [silences.get(c, id)], core.clock())[0])

    @router.delete("/api/v1/silences/{id}", summary="End a silence or a window now")
    async def end_silence(caller: FabricOperator, id: str) -> Silence:
        """End a silence or a maintenance window, and keep its record."""
        await _require(core, caller, id)
        now = core.clock()
        ended = await manager.write(lambda c: silences.end(c, id, caller.name, now))
        return await core.query(lambda c: shown_silences(c, [ended], now)[0])

    @router.delete("/api/v1/silences/{id}/plan", summary="Take back the plan of a window")
    async def drop_plan(caller: FabricOperator, id: str) -> Silence:
        await _require(core, caller, id)
        now = core.clock()
        await manager.write(lambda c: window_plans.drop(c, id, caller.name, now))
        return await core.query(lambda c: shown_silences(c, [silences.get(c, id)], now)[0])

    return router
