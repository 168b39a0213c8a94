"""The routes that take readings from agents, and list the agents."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from fabricmon.fleet.hub.agent_states import AgentState
from fabricmon.fleet.hub.agents import Status
from fabricmon.fleet.hub.core import Core
from fabricmon.fleet.hub.ingester import Ingester
from fabricmon.fleet.transport.refusals import AgentKey
from fabricmon.fleet.transport.stream_receiver import StreamReceiver
from fabricmon.fleet.transport.wire import (
    CONTENT_TYPE,
    INGEST_PATH,
    MAX_MESSAGE_BYTES,
    Message,
    UnusableError,
    decode,
    encode,
)
from fabricmon.util.selector import DeviceSelector, Selector
from fabricmon.util.times import rfc3339
from fabricmon.web.access import AgentCaller, FabricViewer
from fabricmon.web.errors import error_response
from fabricmon.web.guards import body_limit
from fabricmon.web.params import Cursor, Limit, Pattern, make_cursor, parse_cursor
from fabricmon.web.settings import Grant

_BINARY = {"content": {CONTENT_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


class ShownAgent(BaseModel):
    fabric: str
    host: str
    status: Status
    refusal: str | None = Field(description="Why its readings are refused")
    heard_at: str
    backlog: int = Field(description="Readings that it has yet to send")
    dropped: int = Field(description="Readings that it has ever had to give up")
    clock_error_seconds: float = Field(description="How far its clock is ahead; 0 if within 2 s")
    failing_collectors: list[str]


class AgentPage(BaseModel):
    agents: list[ShownAgent]
    next: str | None


def agent_routes(
    core: Core, ingester: Ingester, states: Callable[[], dict[AgentKey, AgentState]]
) -> APIRouter:
    router = APIRouter(tags=["agents"])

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
    async def ingest(request: Request, caller: AgentCaller) -> Response:
        body = await request.body()
        core.require_active()
        return handle_ingest(ingester.receiver, caller.grant, body, caller.name)

    @router.get("/api/v1/agents", summary="List the agents of this hub")
    async def list_agents(
        caller: FabricViewer,
        fabric: Pattern = None,
        host: Pattern = None,
        status: Annotated[Status | None, Query(description="Only those in this state")] = None,
        cursor: Cursor = None,
        limit: Limit = 1000,
    ) -> AgentPage:
        core.require_active()
        after = tuple(parse_cursor(cursor, str, str)) if cursor else ()
        agents, fabrics, hosts = states(), Selector(fabric), DeviceSelector(host)
        keys = sorted(
            key
            for key, agent in agents.items()
            if key > after and status in (None, agent.status)
            if fabrics.allows(key[0]) and hosts.allows(key[1])
            if caller.confinement.has_fabric(key[0])
        )
        return AgentPage(
            agents=[_show(key, agents[key]) for key in keys[:limit]],
            next=make_cursor(*keys[limit - 1]) if len(keys) > limit else None,
        )

    return router


def handle_ingest(
    receiver: StreamReceiver, grant: Grant, body: bytes, client: str = ""
) -> Response:
    """Answer a message that the holder of `grant` has posted. `client` names it in the log."""
    route = None
    try:
        message = decode(body, Message)
        route = message.route
        if not grant.covers(route.fabric, route.host, polled=route.scope != "host"):
            raise UnusableError("uncovered", f"the token does not cover {route.path}")
        if not receiver.takes(message.fabric):
            raise UnusableError("uncovered", f"this hub does not take {message.route.path}")
        ack = receiver.receive(message, grant.confined_to)
    except UnusableError as error:
        receiver.drop(client or "HTTPS", error, route)
        status = {"oversized": 413, "uncovered": 403, "limit": 403}.get(error.reason, 400)
        return error_response(HTTPException(status, str(error)))
    return Response(encode(ack) if ack else b"", 200 if ack else 204, media_type=CONTENT_TYPE)


def _show(key: AgentKey, state: AgentState) -> ShownAgent:
    agent = state.known
    return ShownAgent(
        fabric=key[0],
        host=key[1],
        status=state.status,
        refusal=state.refusal,
        heard_at=rfc3339(state.heard),
        backlog=agent.backlog if agent else 0,
        dropped=sum(stream.dropped or 0 for stream in agent.streams.values()) if agent else 0,
        clock_error_seconds=round(agent.clock_error, 1) if agent else 0,
        failing_collectors=list(agent.failing) if agent else [],
    )
