"""Hold all that an agent has to send: a stream for each fabric and scope, under one size limit."""

import asyncio
import fcntl
import logging
import time
from collections.abc import Callable, Mapping
from typing import get_args
from urllib.parse import unquote

import msgspec

from fabricmon.collect.health import CollectorHealth
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.spool import Spool
from fabricmon.fleet.transport.stream_sender import StreamSender
from fabricmon.fleet.transport.wire import (
    MAX_FORMER_HOSTS,
    Ack,
    Message,
    Route,
    Scope,
)
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.util.data_folder import (
    check_not_planted,
    make_private,
    prepare_data_folder,
    private_opener,
)
from fabricmon.util.errors import RunError

log = logging.getLogger(__name__)

MAX_TARGETS_SENT = 256
MAX_HEARTBEAT = 20.0  # with a busy hub's pause, this is still within MQTT's keep-alive
LINGER = 0.2  # how long readings may wait to share a message with those that follow


class SendQueue:
    def __init__(self, config: AgentConfig, clock: Callable[[], float] = time.time) -> None:
        self.health: Mapping[str, CollectorHealth] = {}
        self.senders: dict[Route, StreamSender] = {}
        self._config = config
        self._clock = clock
        self._folder = config.data_dir / "spool"
        self._changed = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None
        self._woke_at = 0.0
        self._full = False
        try:
            prepare_data_folder(config.data_dir)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            check_not_planted(self._folder)
            for path in self._folder.rglob("*"):
                make_private(path)
            self._lock = open(self._folder / ".lock", "w", opener=private_opener)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot write to {self._folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise RunError(f"another agent is using {self._folder}") from None
        self._open_earlier_streams()
        self.configure(config)

    @property
    def home(self) -> Route:
        """The route of this host's own readings. Only it has a heartbeat when idle."""
        return Route(self._config.fabric, "host", self._config.host)

    @property
    def spools(self) -> list[Spool]:
        return [sender.spool for sender in self.senders.values()]

    def configure(self, config: AgentConfig) -> None:
        self._config = config
        for route in {self.home, *self.senders}:
            self._configure_sender(self._sender(route))

    def add(self, readings: list[Reading], more_coming: bool = False) -> None:
        host = self._config.host
        by_route: dict[Route, list[Reading]] = {}
        for reading in readings:
            route = Route(reading.fabric, "host" if reading.device == host else "poller", host)
            by_route.setdefault(route, []).append(reading)
        for route, group in by_route.items():
            self._sender(route).add(group)
        self._enforce_size_limit()
        loop = asyncio.get_running_loop()
        if not more_coming and loop.time() - self._woke_at >= LINGER:
            self._wake()
        elif self._linger is None:
            self._linger = loop.call_later(LINGER, self._wake)

    async def next_messages(self) -> list[Message]:
        """Wait until there is something to send. Streams take turns, a message each."""
        loop = asyncio.get_running_loop()
        while True:
            self._changed.clear()
            home = self.home
            active = [s for s in self.senders.values() if s.spool.readings or s.route == home]
            turns = (sender.next_message(loop.time()) for sender in active)
            if messages := [message for message in turns if message]:
                return messages
            timer = loop.call_at(min(sender.due for sender in active), self._changed.set)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()

    def on_ack(self, ack: Ack) -> None:
        now = asyncio.get_running_loop().time()
        for sender in self.senders.values():
            sender.on_ack(ack, now)
        self._changed.set()

    def ask(self, within: float = 0.0) -> None:
        """Have every stream ask for the hub's position, as after a new connection."""
        at = asyncio.get_running_loop().time() + within
        for sender in self.senders.values():
            sender.ask(at)
        self._changed.set()

    def close(self) -> None:
        for spool in self.spools:
            spool.close()
        self._lock.close()

    def _configure_sender(self, sender: StreamSender) -> None:
        sender.heartbeat = min(max(1.5 * self._config.interval, 1.0), MAX_HEARTBEAT)
        sender.former_hosts = self._former_hosts(sender.route)

    def _wake(self) -> None:
        if self._linger:
            self._linger.cancel()
        self._linger, self._woke_at = None, asyncio.get_running_loop().time()
        self._changed.set()

    def _sender(self, route: Route) -> StreamSender:
        if route not in self.senders:
            self.senders[route] = StreamSender(
                route, Spool(self._folder / route.path), self._status
            )
            self._configure_sender(self.senders[route])
        return self.senders[route]

    def _former_hosts(self, route: Route) -> tuple[tuple[str, str], ...]:
        """List this host's earlier names, with the epochs that prove it is the same machine."""
        if route.scope != "host" or route.host != self._config.host:
            return ()
        earlier = [
            (other.host, sender.spool.epoch)
            for other, sender in self.senders.items()
            if other[:2] == route[:2] and other != route
        ]
        return tuple(earlier[-MAX_FORMER_HOSTS:])

    def _open_earlier_streams(self) -> None:
        for scope in get_args(Scope):
            for folder in sorted(self._folder.glob(f"*/{scope}/*/")):
                route = Route(unquote(folder.parent.parent.name), scope, unquote(folder.name))
                self._sender(route)

    def _enforce_size_limit(self) -> None:
        limit = self._config.agent.spool_max_mib
        spools = self.spools
        while (size := sum(spool.size for spool in spools)) > limit << 20:
            if not self._full:
                log.error("the spool has reached %d MiB; dropping the oldest readings", limit)
            self._full = True
            max(spools, key=lambda spool: spool.size).drop_oldest()
        self._full &= size > limit << 19

    def _status(self) -> tuple[float, dict[str, CollectorHealth]]:
        return self._clock(), {
            name: _with_fewer_targets(each) for name, each in self.health.items()
        }


def _with_fewer_targets(health: CollectorHealth) -> CollectorHealth:
    if len(health.targets) <= MAX_TARGETS_SENT:
        return health
    silent_first = sorted(health.targets.items(), key=lambda target: target[1])
    return msgspec.structs.replace(health, targets=dict(silent_first[:MAX_TARGETS_SENT]))
