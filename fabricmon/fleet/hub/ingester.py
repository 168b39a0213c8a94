"""Take in agents' messages, as limits and load allow, with their times on the hub's clock."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

import sqlalchemy as sa

from fabricmon.detect.engine import Limits
from fabricmon.fabric.pace import overdue_after
from fabricmon.fleet.hub.agents import BEHIND_SECONDS, AgentRegistry, KnownAgent, Stream
from fabricmon.fleet.hub.clocks import AgentClock
from fabricmon.fleet.hub.overload import Overload
from fabricmon.fleet.hub.settings import IngestSettings
from fabricmon.fleet.transport.mqtt_hub import AgentStatus
from fabricmon.fleet.transport.stream_receiver import Hosts, Outcome, Sifted, StreamReceiver
from fabricmon.fleet.transport.wire import Message, UnusableError
from fabricmon.model.reading import Reading, Sender
from fabricmon.storage.store import Write

log = logging.getLogger(__name__)

# How long rules wait for agents, and how long for shedding to work if the hub is overloaded.
HOLD_SECONDS, HOLD_WHILE_SHEDDING = 60.0, 120.0
MAX_LOG_LINES_A_MINUTE = 20  # about single agents
MAX_FAILING = 8
POLLER_SECONDS = 900.0  # an agent counts as a poller this long after it last sent as one
_REFUSALS = {
    "duplicate_name": "several machines report under this name, and only one is monitored",
    "too_many_ports": "the hub has as many ports as limits.ports allows, or the host has too many",
    "too_many_sources": "the host has too many sources of readings",
}


class Ingester:
    """Admits agents' messages, and passes their readings to `submit`.

    The commit that writes `drain()` must also hold every reading submitted before it.
    """

    _stream: Stream  # of the current message
    _is_poller: bool

    def __init__(
        self,
        settings: IngestSettings,
        limits: Limits,
        submit: Callable[[list[Reading]], None],
        clock: Callable[[], float],
        timer: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.registry = AgentRegistry()
        self.overload = Overload(settings.shed_after)
        self.receiver = StreamReceiver(self, settings.fabrics, clock)
        self.readings = 0
        self.dropped: Counter[str] = Counter()  # readings that agents gave up, by fabric
        self.held: set[str] = set()
        self._submit, self._clock, self._timer = submit, clock, timer
        self._holds: dict[str, tuple[float, float]] = {}  # when each was first and last wanted
        self._now = self._began = self._retired_at = clock()
        self._minute, self._lines = 0, 0
        self.configure(settings, limits)

    def configure(self, settings: IngestSettings, limits: Limits) -> None:
        self._settings, self._limits = settings, limits
        self.overload.shed_after = settings.shed_after

    def restore(self, connection: sa.Connection) -> None:
        self.receiver.restore(self.registry.restore(connection, self._settings.fabrics))
        self._retired_at = self._clock()

    def admits(self, message: Message) -> bool:
        self._now, self._began = self._clock(), self._timer()
        if (message.fabric, message.host) not in self.registry.agents:
            self._check_limits(message.fabric)
        agent, stream = self.registry.register(message.route)
        self._stream = stream
        stream.switch_epoch(message.epoch)
        # Measured from the stream's previous message, so that it holds after an outage too.
        poller = agent.streams.get("poller")
        self._is_poller = poller is not None and poller.heard >= stream.heard - POLLER_SECONDS
        if stream.clock.observe(message.sent_at, self._now, self.overload.is_prompt):
            self._warn(agent, _clock_news(stream.clock))
        if stream.dropped is not None and message.dropped > stream.dropped:
            self.dropped[agent.fabric] += message.dropped - stream.dropped
            self._warn(agent, "has had to drop readings; see its log")
        stream.heard, stream.backlog, stream.dropped = self._now, message.backlog, message.dropped
        failing = (name for name, h in message.health.items() if h.failures and not h.success)
        agent.exit_status, agent.failing = None, tuple(failing)[:MAX_FAILING]
        return self.overload.admits(message, self._now)

    def _check_limits(self, fabric: str) -> None:
        if len(self.registry.agents) >= self._settings.max_agents:
            raise UnusableError("limit", "the hub has as many agents as ingest.max_agents allows")
        fabrics = self.registry.fabrics
        if fabric not in fabrics and len(fabrics) >= self._limits.fabrics:
            raise UnusableError("limit", "the hub has as many fabrics as limits.fabrics allows")

    def sift(self, message: Message, lines: list[Sifted]) -> list[Sifted]:
        return self.overload.sift(message, lines)

    def deliver(
        self, message: Message, readings: list[Reading], seq: int, confined_to: Hosts
    ) -> None:
        stream = self._stream
        if readings:
            stream.clock.correct(readings, self._now)
            stream.interval = min(each.interval or stream.interval for each in readings)
            if message.scope == "host":
                sender = self._sender(message, confined_to)
                for reading in readings:
                    reading.sender = sender
            self.readings += len(readings)
            self._submit(readings)
        self.registry.advance(stream, message.epoch, seq)

    def _sender(self, message: Message, patterns: Hosts) -> Sender:
        """Describe who sent a message, and which devices it may speak for.

        A broker does not show its ACL, so an agent is confined until it has sent as a poller.
        """
        proved = [
            host
            for host, epoch in message.former_hosts
            if (former := self.registry.agents.get((message.fabric, host)))
            and any(epoch in stream.positions for stream in former.streams.values())
        ]
        return Sender(
            stream=message.epoch,
            confined=patterns is not None and (bool(patterns) or not self._is_poller),
            hosts=patterns or (),
            former_hosts=tuple(proved),
        )

    def note_refused(self, fabric: str, reasons: Mapping[str, str]) -> None:
        """Note the agents whose readings arrived, but were then dropped by their fabric."""
        for host, reason in reasons.items():
            agent = self.registry.agents.get((fabric, host))
            if agent and (stream := agent.streams.get("host")):
                text = _REFUSALS[reason]
                self.receiver.refusals.add((fabric, host), text, self._clock(), stream.interval)

    def forget(self, fabric: str, hosts: Iterable[str]) -> None:
        """Remove the agents that are registered under these names."""
        agents = (self.registry.agents.get((fabric, name)) for name in set(hosts))
        if gone := list(filter(None, agents)):
            self.registry.remove(gone)

    def handled(self, message: Message, outcome: Outcome) -> None:
        stream, now = self._stream, self._now
        more = message.backlog or outcome in ("out_of_order", "refused")
        behind = more and now - stream.clock.newest > overdue_after(stream.interval)
        # A stream that is awaited stays so until it has no more, however short the outage was.
        behind = behind or (more and stream.behind_until > now)
        stream.behind_until = now + BEHIND_SECONDS if behind else -math.inf
        self.overload.spend(self._timer() - self._began)

    def take_status(self, fabric: str, host: str, status: AgentStatus) -> None:
        if self.registry.take_status(fabric, host, status) and status == "lost":
            self._warn(self.registry.agents[fabric, host], "is lost, says the broker")

    def catching_up(self) -> set[str]:
        """Return the fabrics whose rules should wait for backlogs. The wait is limited."""
        now = self._clock()
        self.overload.review(now)
        wanted = self.registry.fabrics_behind(now)
        holds = {f: times for f, times in self._holds.items() if now - times[1] < HOLD_SECONDS}
        self._holds = holds | {f: (holds.get(f, (now, now))[0], now) for f in wanted}
        overloaded = self._settings.shed_after + HOLD_WHILE_SHEDDING
        longest = overloaded if self.overload.level else HOLD_SECONDS
        self.held = {fabric for fabric in wanted if now - self._holds[fabric][0] < longest}
        return self.held

    def drain(self) -> Write | None:
        """Remove long-silent agents, and return the changes to store."""
        now, after = self._clock(), self._limits.retire_after
        # Not right after a start or a step of the clock, so that agents can report first.
        if now - self._retired_at >= min(3600.0, after):
            self._retired_at = now
            agents = self.registry.agents.values()
            self.registry.remove([agent for agent in agents if agent.heard < now - after])
        return self.registry.drain(self.receiver.committed)

    def clock_stepped(self) -> None:
        self._retired_at = self._clock()
        for stream in self.registry.streams:
            stream.clock.resync()

    def _warn(self, agent: KnownAgent, text: str) -> None:
        minute = int(self._clock() // 60)
        self._minute, self._lines = minute, self._lines + 1 if minute == self._minute else 1
        if self._lines <= MAX_LOG_LINES_A_MINUTE:
            log.warning("The agent %r of %r %s", agent.host, agent.fabric, text)
        elif self._lines == MAX_LOG_LINES_A_MINUTE + 1:
            log.warning("More agents have problems; /api/v1/agents lists them")


def _clock_news(clock: AgentClock) -> str:
    if not clock.wrong:
        return "has the hub's time again"
    way = "behind" if clock.offset > 0 else "ahead of"
    return f"has a clock {abs(clock.offset):,.0f} s {way} the hub's; correcting for it"
