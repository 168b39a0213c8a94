"""The agents that a hub knows: when each was heard, how far behind it is, and what ails it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from fabricmon.fabric.pace import ASSUMED_INTERVAL
from fabricmon.fleet.hub.clocks import AgentClock
from fabricmon.fleet.transport.mqtt_hub import AgentStatus
from fabricmon.fleet.transport.wire import Route, Scope

Status = Literal["online", "catching_up", "silent", "lost", "stopped"]

SILENT_AFTER = 75.0  # an agent speaks at least every 25 s
RETURN_SECONDS = 20.0  # for an agent to find a hub or broker that is back
BEHIND_SECONDS = 30.0  # for one that is behind to send more
RECENT_SECONDS = 120.0
BEHIND_SHARE = 0.1  # of a fabric's hosts, or of its pollers
MAX_OTHER_EPOCHS = 64


@dataclass(eq=False, slots=True)
class Stream:
    """What an agent sends on one route, from its present spool and a few earlier ones."""

    route: Route
    clock: AgentClock = field(default_factory=AgentClock)
    positions: dict[str, int] = field(default_factory=dict)  # by epoch, the latest last
    heard: float = -math.inf
    interval: float = ASSUMED_INTERVAL
    backlog: int = 0
    dropped: int | None = None  # as its agent counts
    behind_until: float = -math.inf  # it has readings to come, and is given up on by then
    epoch: str | None = None  # of the latest message
    # The clock and `dropped` of its other epochs, which may be other machines with the same name.
    others: dict[str, tuple[AgentClock, int | None]] = field(default_factory=dict)

    def turn_to(self, epoch: str) -> None:
        """Take up the clock of the spool that has sent a message."""
        if self.epoch and self.epoch != epoch:
            own = self.others.pop(epoch, (AgentClock(self.clock.offset, self.clock.newest), None))
            self.others[self.epoch] = self.clock, self.dropped
            self.clock, self.dropped = own
            if len(self.others) > MAX_OTHER_EPOCHS:
                del self.others[next(iter(self.others))]
        self.epoch = epoch


@dataclass(eq=False, slots=True)
class Agent:
    fabric: str
    host: str
    streams: dict[Scope, Stream] = field(default_factory=dict)
    farewell: Literal["lost", "stopped"] | None = None  # from the broker, since its last message
    failing: tuple[str, ...] = ()  # collectors

    @property
    def heard(self) -> float:
        return max(stream.heard for stream in self.streams.values())

    @property
    def backlog(self) -> int:
        return sum(stream.backlog for stream in self.streams.values())

    @property
    def clock_error(self) -> float:
        """How far its clock is ahead of the hub's, or 0 if that is not worth telling."""
        clock = max(self.streams.values(), key=lambda stream: stream.heard).clock
        return -clock.offset if clock.wrong else 0.0

    def status(self, now: float) -> Status:
        if self.farewell:
            return self.farewell
        if any(stream.behind_until > now for stream in self.streams.values()):
            return "catching_up"
        # One that only polls for this fabric has its heartbeat in another.
        polls = 0.0 if "host" in self.streams else self.streams["poller"].interval
        return "silent" if now - self.heard > SILENT_AFTER + polls else "online"


class Roster:
    def __init__(self) -> None:
        self.agents: dict[tuple[str, str], Agent] = {}
        self.fabrics: Counter[str] = Counter()  # how many agents each has

    @property
    def streams(self) -> Iterator[Stream]:
        return (stream for agent in self.agents.values() for stream in agent.streams.values())

    def enrol(self, route: Route) -> tuple[Agent, Stream]:
        agent = self.agents.get((route.fabric, route.host))
        if agent is None:
            agent = self.agents[route.fabric, route.host] = Agent(route.fabric, route.host)
            self.fabrics[route.fabric] += 1
        if route.scope not in agent.streams:
            agent.streams[route.scope] = Stream(route)
        return agent, agent.streams[route.scope]

    def take_status(self, fabric: str, host: str, status: AgentStatus) -> bool:
        """Return whether it is news. A broker keeps the status of hosts that have long retired."""
        agent, farewell = self.agents.get((fabric, host)), None if status == "online" else status
        if agent is None or agent.farewell == farewell:
            return False
        agent.farewell = farewell
        for stream in agent.streams.values() if farewell else ():
            stream.behind_until = -math.inf
        return True

    def await_return(self, now: float) -> None:
        """After a time in which nobody could be heard, expect those that were heard before it."""
        last = max((stream.heard for stream in self.streams), default=now)
        for agent in self.agents.values():
            for stream in () if agent.farewell else agent.streams.values():
                if stream.heard >= last - RECENT_SECONDS:
                    stream.behind_until = now + RETURN_SECONDS

    def half_arrived(self, now: float) -> set[str]:
        """The fabrics of which a telling share of the streams is behind."""
        behind = Counter(s.route[:2] for s in self.streams if s.behind_until > now)
        if not behind:
            return set()
        recent = now - SILENT_AFTER
        live = Counter(s.route[:2] for s in self.streams if max(s.heard, s.behind_until) > recent)
        return {group[0] for group, count in behind.items() if count >= BEHIND_SHARE * live[group]}

    def retire(self, horizon: float) -> list[Stream]:
        """Forget the agents that were last heard before `horizon`, and return their streams."""
        return self.remove([agent for agent in self.agents.values() if agent.heard < horizon])

    def remove(self, gone: list[Agent]) -> list[Stream]:
        """Forget these agents, and return their streams."""
        for agent in gone:
            del self.agents[agent.fabric, agent.host]
        self.fabrics -= Counter(agent.fabric for agent in gone)
        return [stream for agent in gone for stream in agent.streams.values()]
