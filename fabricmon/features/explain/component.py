"""The daemon's route that explains a job."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from fabricmon.features.explain.answer import Explanation
from fabricmon.features.explain.question import Question
from fabricmon.features.explain.verdict import explain
from fabricmon.features.jobs.component import Jobs
from fabricmon.features.jobs.job_maps import MAX_NAME_LENGTH
from fabricmon.features.reports.report_routes import refresh
from fabricmon.fleet.hub.core import Component
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.web.access import TenantViewer
from fabricmon.web.disconnects import CancellableRoute
from fabricmon.web.params import From, Names, To, parse_time, parse_window

JobId = Annotated[str | None, Query(max_length=MAX_NAME_LENGTH, description="The scheduler's id")]
FailedAt = Annotated[str | None, Query(description="RFC 3339; when its log shows the first error")]


class Explaining(Component[HubConfig]):
    label = "Explaining"

    def routers(self) -> Sequence[APIRouter]:
        core, router = self.core, APIRouter(tags=["jobs"], route_class=CancellableRoute)

        @router.get("/api/v1/explain", summary="Was it the network?")
        async def explain_job(
            caller: TenantViewer,
            job: JobId = None,
            hosts: Names = None,
            start: From = None,
            to: To = None,
            fabric: Names = None,
            failed_at: FailedAt = None,
        ) -> Explanation:
            """Explain a job, or some hosts in a window, which is the last hour by default."""
            first, last = parse_window(start, to)
            question = Question(
                job=(job or "").strip() or None,
                hosts=[each for each in hosts or () if each.strip()],
                start=first,
                end=last,
                fabric=fabric or (),
                failed_at=parse_time("failed_at", failed_at),
                within=caller.confinement,
            )
            if not (question.job or question.hosts):
                raise HTTPException(400, "give `job` or `hosts`")
            if question.within.tenants and question.hosts:
                raise HTTPException(403, "hosts: a token that is confined to tenants gives a `job`")
            jobs = core.component(Jobs)
            runs = await jobs.find_job(question.job, question.within) if question.job else []
            await refresh(core, ["congestion"])  # that report has all that is kept by the minute
            return await core.heavy_query(lambda db: explain(db, question, runs, core.clock()))

        return [router]
