"""The agents that a hub knows, and the position of each of their streams."""

import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from fabricmon.fabric.pace import ASSUMED_INTERVAL
from fabricmon.fleet.hub.clocks import AgentClock
from fabricmon.fleet.transport.mqtt_hub import AgentStatus
from fabricmon.fleet.transport.stream_receiver import STREAMS_PER_ROUTE
from fabricmon.fleet.transport.wire import Route, Scope
from fabricmon.storage.sql import execute_many, replacing
from fabricmon.storage.store import Write
from fabricmon.storage.tables import streams

Status = Literal["online", "catching_up", "silent", "lost", "stopped", "refused"]

SILENT_AFTER = 75.0  # an agent speaks at least every 25 s
RETURN_SECONDS = 20.0  # time for an agent to reconnect after an outage
BEHIND_SECONDS = 30.0  # time for an agent with a backlog to send more
RECENT_SECONDS = 120.0  # agents heard this shortly before an outage are expected back
BEHIND_SHARE = 0.1  # of a fabric's hosts, or of its pollers
MAX_OTHER_EPOCHS = 64

_DELETE = streams.delete().where(*(key == sa.bindparam(key.name) for key in streams.primary_key))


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
    behind_until: float = -math.inf  # the hub waits for its backlog until then
    epoch: str | None = None  # of the latest message
    # The clock and `dropped` of its other epochs, which may be other machines with the same name.
    others: dict[str, tuple[AgentClock, int | None]] = field(default_factory=dict)

    def switch_epoch(self, epoch: str) -> None:
        """Switch to the clock and the drop count of this epoch."""
        if self.epoch and self.epoch != epoch:
            own = self.others.pop(epoch, (AgentClock(self.clock.offset, self.clock.newest), None))
            self.others[self.epoch] = self.clock, self.dropped
            self.clock, self.dropped = own
            if len(self.others) > MAX_OTHER_EPOCHS:
                del self.others[next(iter(self.others))]
        self.epoch = epoch


@dataclass(eq=False, slots=True)
class KnownAgent:
    fabric: str
    host: str
    streams: dict[Scope, Stream] = field(default_factory=dict)
    exit_status: Literal["lost", "stopped"] | None = None  # from the broker, since its last message
    failing: tuple[str, ...] = ()  # collectors

    @property
    def heard(self) -> float:
        return max(stream.heard for stream in self.streams.values())

    @property
    def backlog(self) -> int:
        return sum(stream.backlog for stream in self.streams.values())

    @property
    def clock_error(self) -> float:
        """How far its clock is ahead of the hub's, or 0 if that is within the tolerance."""
        clock = max(self.streams.values(), key=lambda stream: stream.heard).clock
        return -clock.offset if clock.wrong else 0.0

    def status(self, now: float) -> Status:
        """Return the state of its connection. Only `agent_states` knows whether it is refused."""
        if self.exit_status:
            return self.exit_status
        if any(stream.behind_until > now for stream in self.streams.values()):
            return "catching_up"
        # One that only polls for this fabric has its heartbeat in another.
        polls = 0.0 if "host" in self.streams else self.streams["poller"].interval
        return "silent" if now - self.heard > SILENT_AFTER + polls else "online"


class AgentRegistry:
    def __init__(self) -> None:
        self.agents: dict[tuple[str, str], KnownAgent] = {}
        self.fabrics: Counter[str] = Counter()  # how many agents each has
        self._moved: set[Stream] = set()  # since the last `drain`
        self._removed: set[Route] = set()

    @property
    def streams(self) -> Iterator[Stream]:
        return (stream for agent in self.agents.values() for stream in agent.streams.values())

    def register(self, route: Route) -> tuple[KnownAgent, Stream]:
        agent = self.agents.get((route.fabric, route.host))
        if agent is None:
            agent = self.agents[route.fabric, route.host] = KnownAgent(route.fabric, route.host)
            self.fabrics[route.fabric] += 1
        if route.scope not in agent.streams:
            agent.streams[route.scope] = Stream(route)
        return agent, agent.streams[route.scope]

    def take_status(self, fabric: str, host: str, status: AgentStatus) -> bool:
        """Record the broker's status of a known agent, and return whether it has changed."""
        # Unknown agents are ignored: a broker retains the status of hosts that are long gone.
        agent, exit_status = self.agents.get((fabric, host)), None if status == "online" else status
        if agent is None or agent.exit_status == exit_status:
            return False
        agent.exit_status = exit_status
        for stream in agent.streams.values() if exit_status else ():
            stream.behind_until = -math.inf
        return True

    def await_return(self, now: float) -> None:
        """After an outage of the hub or broker, wait for the agents that were heard before it."""
        last = max((stream.heard for stream in self.streams), default=now)
        for agent in self.agents.values():
            for stream in () if agent.exit_status else agent.streams.values():
                if stream.heard >= last - RECENT_SECONDS:
                    stream.behind_until = now + RETURN_SECONDS

    def fabrics_behind(self, now: float) -> set[str]:
        """Return the fabrics in which at least `BEHIND_SHARE` of the streams are behind."""
        behind = Counter(s.route[:2] for s in self.streams if s.behind_until > now)
        if not behind:
            return set()
        recent = now - SILENT_AFTER
        live = Counter(s.route[:2] for s in self.streams if max(s.heard, s.behind_until) > recent)
        return {group[0] for group, count in behind.items() if count >= BEHIND_SHARE * live[group]}

    def remove(self, gone: list[KnownAgent]) -> None:
        for agent in gone:
            del self.agents[agent.fabric, agent.host]
            self._moved.difference_update(agent.streams.values())
            self._removed.update(stream.route for stream in agent.streams.values())
        self.fabrics -= Counter(agent.fabric for agent in gone)

    def advance(self, stream: Stream, epoch: str, seq: int) -> None:
        """Note how far a stream has got, for the next commit."""
        if seq != stream.positions.get(epoch, 0):
            stream.positions.pop(epoch, None)
            stream.positions[epoch] = seq
            if len(stream.positions) > STREAMS_PER_ROUTE:
                del stream.positions[next(iter(stream.positions))]
            self._moved.add(stream)

    def drain(self, on_commit: Callable[[Mapping[str, int]], None]) -> Write | None:
        """Return the changes to store. `on_commit` gets the positions once they are committed."""
        rows, reached = [_row(stream) for stream in self._moved], _positions(self._moved)
        removed = [route._asdict() for route in self._removed]
        self._moved, self._removed = set(), set()

        def apply(connection: sa.Connection) -> None:
            if removed:
                connection.execute(_DELETE, removed)
            execute_many(
                connection, replacing(connection, streams, streams.c.keys()), streams, rows
            )

        return Write(apply, lambda: on_commit(reached)) if rows or removed else None

    def restore(self, connection: sa.Connection, fabrics: Collection[str]) -> dict[str, int]:
        """Load the stored streams of these fabrics, or of all, and return their positions."""
        own = streams.c.fabric.in_(fabrics) if fabrics else sa.true()
        for row in connection.execute(sa.select(streams).where(own)):
            _, stream = self.register(Route(row.fabric, row.scope, row.host))
            stream.positions = json.loads(row.positions)
            stream.clock, stream.heard = AgentClock(row.clock_offset, row.newest), row.newest
        return _positions(self.streams)


def _row(stream: Stream) -> tuple[Any, ...]:
    clock = stream.clock
    return *stream.route, json.dumps(stream.positions), max(clock.newest, 0.0), clock.offset


def _positions(of: Iterable[Stream]) -> dict[str, int]:
    """Return the positions of streams, keyed as `StreamReceiver` names them."""
    return {f"{s.route.path}/{epoch}": seq for s in of for epoch, seq in s.positions.items()}
