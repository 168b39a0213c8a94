"""The hub's metrics about agents. Only agents with a problem have series of their own."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import get_args

from prometheus_client import Metric

from fabricmon.fleet.hub.agent_states import AgentState
from fabricmon.fleet.hub.agents import Status
from fabricmon.fleet.hub.ingester import Ingester
from fabricmon.fleet.transport.refusals import AgentKey
from fabricmon.util.metrics import metric_family

MAX_AGENT_SERIES = 1000


def hub_metrics(
    ingester: Ingester, states: Mapping[AgentKey, AgentState], now: float
) -> list[Metric]:
    registry = ingester.registry
    counts = Counter((fabric, state.status) for (fabric, _), state in states.items())
    backlog: Counter[str] = Counter()
    lag: dict[str, float] = {}
    for stream in registry.streams:
        fabric = stream.route.fabric
        backlog[fabric] += stream.backlog
        if stream.behind_until > now and stream.clock.newest > 0:
            lag[fabric] = max(lag.get(fabric, 0.0), now - stream.clock.newest)

    def by_fabric(name: str, text: str, values: Mapping[str, float]) -> Metric:
        return metric_family(
            name, text, [({"fabric": f}, values.get(f, 0)) for f in registry.fabrics]
        )

    problems = (
        (_labels(key) | {"trouble": problem}, 1)
        for key, state in states.items()
        for problem in _problems(state)
    )
    agents = registry.agents.items()
    wrong_clocks = ((_labels(key), each.clock_error) for key, each in agents if each.clock_error)
    families = [
        metric_family(
            "fabricmon_agents",
            "Agents that the hub knows",
            [
                ({"fabric": fabric, "status": status}, counts[fabric, status])
                for fabric in registry.fabrics
                for status in get_args(Status)
            ],
        ),
        metric_family(
            "fabricmon_agent_trouble",
            "1 for an agent that is silent, lost or refused, has a wrong clock or fails to collect",
            islice(problems, MAX_AGENT_SERIES),
        ),
        metric_family(
            "fabricmon_agent_clock_error_seconds",
            "How far a wrong clock is ahead of the hub's",
            islice(wrong_clocks, MAX_AGENT_SERIES),
        ),
        by_fabric("fabricmon_ingest_backlog_readings", "What agents have yet to send", backlog),
        by_fabric(
            "fabricmon_ingest_lag_seconds",
            "The age of the latest reading from the agent that is furthest behind",
            lag,
        ),
        by_fabric(
            "fabricmon_ingest_catching_up",
            "1 while the rules wait for agents' backlogs",
            dict.fromkeys(ingester.held, 1),
        ),
        by_fabric(
            "fabricmon_ingest_agent_dropped_readings_total",
            "Readings that agents had to give up",
            ingester.dropped,
        ),
        metric_family(
            "fabricmon_ingest_readings_total",
            "Readings taken in from agents",
            [({}, ingester.readings)],
        ),
        metric_family(
            "fabricmon_ingest_overload_level",
            "0 while the hub keeps up, 1 while it has agents wait, 2 while it also sheds readings",
            [({}, ingester.overload.level)],
        ),
        metric_family(
            "fabricmon_ingest_shed_readings_total",
            "Late readings that were passed over under overload",
            [({}, ingester.overload.shed)],
        ),
    ]
    return families + ingester.receiver.metrics()


def _labels(key: AgentKey) -> dict[str, str]:
    return {"fabric": key[0], "host": key[1]}


def _problems(state: AgentState) -> Iterator[str]:
    if state.status in ("silent", "lost", "refused"):
        yield state.status
    elif state.status != "stopped" and (agent := state.known):
        if agent.clock_error:
            yield "clock"
        if agent.failing:
            yield "collector"
