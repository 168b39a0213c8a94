"""Routes to post which jobs run where, and to see what fabricmon knows of them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from fabricmon.features.jobs.job_maps import (
    MAX_NAME_LENGTH,
    MAX_SOURCES,
    JobMap,
    make_job,
)
from fabricmon.model.settings import Seconds
from fabricmon.storage.jobs import JobRun, Placements, confine_runs
from fabricmon.util.hostlist import MAX_HOSTS, expand
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Operator, TenantViewer
from fabricmon.web.guards import body_limit
from fabricmon.web.params import RunQuery, parse_time

MAX_BYTES = 8 * 2**20
MAX_JOBS = 50_000
MAX_PLACEMENTS = 500_000
_POLLED = ("slurm", "kubernetes")

Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]


class PostedJob(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Annotated[Name, Field(min_length=1)]
    name: Name = ""
    tenant: Name = ""
    gpus: float = Field(0, ge=0, le=1e7, description="On all of its hosts together")
    hosts: list[str] = Field(description="Names, or host lists such as `gpu-[001-016]`")
    started_at: str | None = Field(None, description="RFC 3339; by default when it is posted")
    ended_at: str | None = Field(None, description="RFC 3339, for a job that has ended")
    outcome: Name = Field("", description="How it ended, such as `completed` or `failed`")


class PostedMap(BaseModel):
    model_config = ConfigDict(extra="forbid")

    jobs: list[PostedJob] = Field(
        max_length=MAX_JOBS, description="All that run, and any that ended"
    )
    source: str = Field("api", pattern=r"^[A-Za-z0-9._-]{1,64}$", description="Whose map it is")
    valid_for: Annotated[Seconds, Field(le=30 * 86400)] = 3600


class JobSource(BaseModel):
    source: str
    jobs: int
    read_at: str | None
    valid_until: str | None
    error: str | None = Field(description="Why the latest poll failed")


class JobOnHost(BaseModel):
    source: str
    id: str
    name: str
    tenant: str
    gpus: float


class KnownJobs(BaseModel):
    sources: list[JobSource]
    jobs: list[JobOnHost] = Field(description="Those that run on `host`")


def job_routes(
    maps: Mapping[str, JobMap],
    errors: Mapping[str, str],
    post: Callable[[str, JobMap], Awaitable[bool]],
    query: RunQuery,
    clock: Callable[[], float],
) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["jobs"])

    def describe(source: str) -> JobSource:
        held = maps.get(source)
        return JobSource(
            source=source,
            jobs=len(held.runs) if held else 0,
            read_at=rfc3339(held.read_at) if held else None,
            valid_until=rfc3339(held.valid_until) if held else None,
            error=errors.get(source),
        )

    @router.get("/jobs", summary="Where jobs are known from, and those on one host")
    async def known_jobs(
        caller: TenantViewer, host: Annotated[str | None, Query(description="List its jobs")] = None
    ) -> KnownJobs:
        within, hosts, jobs = caller.confinement, [host] if host else [], list[JobOnHost]()
        for source, held in list(maps.items()):
            runs = held.on(hosts) if clock() <= held.valid_until else []
            if runs and within:
                runs = Placements(await query(partial(confine_runs, runs=runs, within=within))).on(
                    hosts
                )
            jobs += (JobOnHost(source=source, **msgspec.structs.asdict(run.job)) for run in runs)
        sources = [] if within else sorted({*maps, *errors})  # they count everybody's jobs
        return KnownJobs(sources=list(map(describe, sources)), jobs=jobs)

    @router.post("/jobs", summary="Replace a job map", openapi_extra=body_limit(MAX_BYTES))
    async def post_jobs(posted: PostedMap, _: Operator) -> JobSource:
        if posted.source in _POLLED:
            raise HTTPException(400, f"source: {posted.source} is kept for the scheduler's own")
        if not await post(posted.source, await asyncio.to_thread(_build, posted, clock())):
            raise HTTPException(409, f"source: there are {MAX_SOURCES} others already")
        return describe(posted.source)

    return router


def _build(posted: PostedMap, now: float) -> JobMap:
    jobs: dict[str, JobRun] = {}
    room = MAX_PLACEMENTS
    for number, each in enumerate(posted.jobs):
        if each.id in jobs:
            raise HTTPException(400, f"jobs[{number}].id: another job has this id")
        hosts: list[str] = []
        try:
            for text in each.hosts:
                hosts += expand(text, min(room, MAX_HOSTS) - len(hosts))
        except ValueError as error:
            raise HTTPException(400, f"jobs[{number}].hosts: {error}") from None
        room -= len(hosts)
        jobs[each.id] = JobRun(
            job=make_job(each.id, each.name, each.tenant, each.gpus),
            hosts=hosts,
            started_at=parse_time(f"jobs[{number}].started_at", each.started_at),
            ended_at=parse_time(f"jobs[{number}].ended_at", each.ended_at),
            outcome=each.outcome,
        )
    return JobMap(list(jobs.values()), now, now + posted.valid_for)
