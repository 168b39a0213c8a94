"""Silences and maintenance windows."""

from dataclasses import asdict
from typing import Annotated, Literal

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from fabricmon.detect.registry import KINDS, check_kind
from fabricmon.features.oncall import maintenance, silences
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.post_check import Outcome
from fabricmon.features.oncall.routes.common import (
    Body,
    Duration,
    PageSize,
    Time,
    Words,
    end_time,
    id_before,
    next_page,
)
from fabricmon.features.oncall.silence_matcher import SilenceMatcher
from fabricmon.util.ids import new_id
from fabricmon.util.selector import check_patterns
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Operator, Viewer
from fabricmon.web.alert_models import Place
from fabricmon.web.params import Cursor, parse_time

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
    device: Pattern | None = None
    port: Pattern | None = Field(None, description="Needs `device`")
    rail: Pattern | None = None
    kind: Kind | None = None
    starts_at: Time | None = Field(None, description="By default now; at most a day ago")
    ends_at: Time | None = None
    duration: Duration | None = None
    comment: Words
    maintenance: bool = Field(False, description="Planned work: see the on-call manual")


class Problem(BaseModel):
    outcome: Outcome
    end: Place
    far_end: Place | None
    text: str


class Closing(BaseModel):
    fabric: str
    closed_at: Time | None = Field(None, description="Null while the window is open there")
    links: int | None = Field(None, description="Those that were in use before the window")
    counts: dict[Outcome, int] = {}
    problems: list[Problem] = Field([], description="The first 2,000; left out of a list")


class Silence(BaseModel):
    id: str
    state: Literal["pending", "active", "ended"]
    fabric: str | None
    device: str | None
    port: str | None
    rail: str | None
    kind: str | None
    maintenance: bool
    starts_at: Time
    ends_at: Time
    comment: str
    created_at: Time
    created_by: str
    ended_by: str | None = Field(description="Who ended it early")
    closings: list[Closing] = Field(description="Of a maintenance window, for each fabric")


class Reach(BaseModel):
    ports: int | None = Field(description="Port ends that it covers now; null if not known here")
    partly_covered: list[str] = Field(
        description="Alerts that stay unmuted, as it covers only some of their links or devices"
    )


class MadeSilence(Reach, Silence):
    pass


class SilencePage(BaseModel):
    silences: list[Silence]
    next: str | None


def _shown(
    connection: sa.Connection, found: list[silences.Silence], now: float, in_full: bool = True
) -> list[Silence]:
    closings: dict[str, list[Closing]] = {each.id: [] for each in found}
    for (key, fabric), closing in sorted(maintenance.post_checks(connection, closings).items()):
        known: dict[str, object] = {"fabric": fabric}
        if closing:
            known |= {
                "closed_at": rfc3339(closing.closed_at),
                "links": closing.links,
                "counts": closing.counts,
                "problems": msgspec.to_builtins(closing.problems) if in_full else [],
            }
        closings[key].append(Closing.model_validate(known))
    return [
        Silence.model_validate(
            asdict(each)
            | {
                name: rfc3339(getattr(each, name))
                for name in ("starts_at", "ends_at", "created_at")
            }
            | {"state": each.state(now), "closings": closings[each.id]}
        )
        for each in found
    ]


def _new_silence(new: NewSilence, by: str, now: float) -> silences.Silence:
    selectors = {name: getattr(new, name) for name in silences.SELECTORS}
    if not any(selectors.values()):
        raise HTTPException(400, "give a fabric, device, rail or kind; the fabric * is everything")
    if new.port and not new.device:
        raise HTTPException(400, "port: it needs a device; the device * is every one")
    start = parse_time("starts_at", new.starts_at)
    start = now if start is None else start
    if start < now - MAX_BACKDATED:
        raise HTTPException(400, "starts_at: it may be at most a day ago")
    return silences.Silence(
        id=new_id(now),
        **selectors,
        maintenance=new.maintenance,
        starts_at=start,
        ends_at=end_time("ends_at", new.ends_at, new.duration, start, now),
        comment=new.comment,
        created_at=now,
        created_by=by,
    )


def _reach(manager: OnCallManager, silence: silences.Silence) -> Reach:
    core = manager.core
    if not core.active or (core.fabrics and silence.fabric not in core.fabrics):
        return Reach(ports=None, partly_covered=[])
    matchers = [
        SilenceMatcher(silence, fabric)
        for fabric in core.engine.fabrics
        if silence.fabrics.allows(fabric.name)
    ]
    return Reach(
        ports=sum(len(matcher.rows) for matcher in matchers),
        partly_covered=[key for matcher in matchers for key in manager.partly_covered(matcher)],
    )


def silence_routes(manager: OnCallManager) -> APIRouter:
    router, core = APIRouter(tags=["on-call"]), manager.core

    @router.get("/api/v1/silences", summary="List silences and maintenance windows, newest first")
    async def list_silences(
        _: Viewer,
        state: Annotated[
            Literal["pending", "active", "ended", "open"] | None,
            Query(description="`open` is pending or active"),
        ] = None,
        limit: PageSize = 200,
        cursor: Cursor = None,
    ) -> SilencePage:
        before, now = id_before(cursor), core.clock()

        def work(connection: sa.Connection) -> SilencePage:
            found = silences.page(connection, state, before, limit + 1, now)
            shown = _shown(connection, found[:limit], now, in_full=False)
            return SilencePage(silences=shown, next=next_page(found, limit))

        return await core.query(work)

    @router.post("/api/v1/silences", summary="Mute alerts, or plan maintenance", status_code=201)
    async def create_silence(caller: Operator, new: NewSilence) -> MadeSilence:
        now = core.clock()
        silence = _new_silence(new, caller.name, now)

        def work(connection: sa.Connection) -> Silence:
            silences.create(connection, silence)
            return _shown(connection, [silence], now)[0]

        return MadeSilence(**dict(await manager.write(work)), **dict(_reach(manager, silence)))

    @router.get("/api/v1/silences/{id}", summary="One silence, with a window's closing list")
    async def show_silence(_: Viewer, id: str) -> Silence:
        return await core.query(lambda c: _shown(c, [silences.get(c, id)], core.clock())[0])

    @router.delete("/api/v1/silences/{id}", summary="End a silence or a window now")
    async def end_silence(caller: Operator, id: str) -> Silence:
        """Its record stays."""
        now = core.clock()
        ended = await manager.write(lambda c: silences.end(c, id, caller.name, now))
        return await core.query(lambda c: _shown(c, [ended], now)[0])

    return router
