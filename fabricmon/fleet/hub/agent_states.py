"""Say how each agent is doing: whether it is heard, and whether its readings are taken."""

from collections.abc import Iterable
from typing import NamedTuple

from fabricmon.fleet.hub.agents import KnownAgent, Status
from fabricmon.fleet.hub.ingester import Ingester
from fabricmon.fleet.transport.refusals import SHOWN_FOR, AgentKey
from fabricmon.util.selector import is_pattern
from fabricmon.web.authentication import Authenticator
from fabricmon.web.settings import Grant


class AgentState(NamedTuple):
    status: Status
    heard: float
    known: KnownAgent | None  # None if none of its messages was ever admitted
    refusal: str | None = None


def agent_states(ingester: Ingester, auth: Authenticator, now: float) -> dict[AgentKey, AgentState]:
    agents = ingester.registry.agents
    states = {key: AgentState(each.status(now), each.heard, each) for key, each in agents.items()}
    # A request with a lapsed token is not read, so only the token tells whose it is.
    silent = {key for key in states if states[key].status == "silent"}
    named = {(key[0], key[1].casefold()): key for key in states} if auth.lapsed else {}
    for token, (why, time) in auth.lapsed.items():
        if token.caller.role == "ingest" and now - time < SHOWN_FOR:
            grant = token.caller.grant
            # One that several hosts share may come from any, so only their silence tells.
            is_own = len(grant.hosts) == 1 and not is_pattern(grant.hosts[0])
            for key in _covered(grant, named, silent, ingester):
                if key in silent or (is_own and states[key].heard < time):
                    reason = f"the token {token.caller.name} {why}"
                    states[key] = states[key]._replace(status="refused", refusal=reason)
    for key, refusal in ingester.receiver.refusals.current(now):
        known = agents.get(key)
        heard = max(known.heard, refusal.time) if known else refusal.time
        states[key] = AgentState("refused", heard, known, refusal.reason)
    return states


def _covered(
    grant: Grant, agents: dict[AgentKey, AgentKey], silent: set[AgentKey], ingester: Ingester
) -> list[AgentKey]:
    """Return the agents that a token names, or the silent ones that its patterns match.

    Names are looked up, since a whole fleet's tokens may expire at once.
    """
    keys: Iterable[AgentKey] = silent
    if not any(map(is_pattern, grant.hosts)):
        named = ((f, host.casefold()) for f in ingester.registry.fabrics for host in grant.hosts)
        keys = filter(None, map(agents.get, named))
    return [key for key in keys if grant.covers(*key, polled=False)]
