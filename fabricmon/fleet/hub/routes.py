"""Where agents post their readings, and the list of them."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from fabricmon.fleet.hub.reception import Reception
from fabricmon.fleet.hub.roster import Agent, Status
from fabricmon.fleet.transport.https_hub import handle_ingest
from fabricmon.fleet.transport.wire import CONTENT_TYPE, INGEST_PATH, MAX_MESSAGE_BYTES
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Ingester, Viewer
from fabricmon.web.guards import body_limit
from fabricmon.web.params import Cursor, Limit, make_cursor, parse_cursor

_BINARY = {"content": {CONTENT_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


class ShownAgent(BaseModel):
    fabric: str
    host: str
    status: Status
    heard_at: str
    backlog: int = Field(description="Readings that it has yet to send")
    dropped: int = Field(description="Readings that it has ever had to give up")
    clock_error_seconds: float = Field(description="How far its clock is ahead; 0 if within 2 s")
    failing_collectors: list[str]


class AgentPage(BaseModel):
    agents: list[ShownAgent]
    next: str | None


def agent_routes(
    reception: Reception, is_active: Callable[[], bool], clock: Callable[[], float]
) -> APIRouter:
    router = APIRouter(tags=["agents"])

    def need_active() -> None:
        if not is_active():
            raise HTTPException(503, "this hub is not active", {"Retry-After": "5"})

    @router.post(
        INGEST_PATH,
        summary="Take a message from an agent",
        response_class=Response,
        responses={
            200: {"description": "Handled, with an answer"} | _BINARY,
            204: {"description": "Handled"},
        },
        openapi_extra=body_limit(MAX_MESSAGE_BYTES, route_refuses=True) | {"requestBody": _BINARY},
    )
    async def ingest(request: Request, caller: Ingester) -> Response:
        body = await request.body()
        need_active()
        answer = handle_ingest(reception.receiver, caller.grant, body, caller.name)
        if answer.status >= 400:
            raise HTTPException(answer.status, answer.body.decode())
        return Response(answer.body, answer.status, media_type=CONTENT_TYPE)

    @router.get("/api/v1/agents", summary="List the agents of this hub")
    async def list_agents(
        _: Viewer,
        fabric: Annotated[str | None, Query(description="Only this fabric's")] = None,
        status: Annotated[Status | None, Query(description="Only those in this state")] = None,
        cursor: Cursor = None,
        limit: Limit = 1000,
    ) -> AgentPage:
        need_active()
        after, now = tuple(parse_cursor(cursor, str, str)) if cursor else (), clock()
        agents = reception.roster.agents
        keys = sorted(
            key
            for key, agent in agents.items()
            if key > after
            and fabric in (None, agent.fabric)
            and status in (None, agent.status(now))
        )
        return AgentPage(
            agents=[_show(agents[key], now) for key in keys[:limit]],
            next=make_cursor(*keys[limit - 1]) if len(keys) > limit else None,
        )

    return router


def _show(agent: Agent, now: float) -> ShownAgent:
    return ShownAgent(
        fabric=agent.fabric,
        host=agent.host,
        status=agent.status(now),
        heard_at=rfc3339(agent.heard),
        backlog=agent.backlog,
        dropped=sum(stream.dropped or 0 for stream in agent.streams.values()),
        clock_error_seconds=round(agent.clock_error, 1),
        failing_collectors=list(agent.failing),
    )
