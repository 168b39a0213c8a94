"""Start, reload and stop the agent."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Literal, Protocol

from prometheus_client import Metric

from fabricmon.collect.runner import CollectorRunner
from fabricmon.fleet.agent.metrics import HostPorts, agent_metrics
from fabricmon.fleet.agent.server import start_server
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.connection import ConnectionState
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.util import service
from fabricmon.util.errors import RunError
from fabricmon.util.tasks import stop_tasks

log = logging.getLogger(__name__)

FLUSH_SECONDS = 3.0


class Uplink(Protocol):
    connection: ConnectionState

    async def run(self) -> None: ...
    def expect_stop(self) -> None:
        """Mark the coming stop as clean. Otherwise the hub takes the agent for lost."""


def _with_destination(config: AgentConfig) -> AgentConfig:
    if not (config.mqtt or config.hub):
        raise InputError(
            "an agent needs somewhere to send: set `mqtt.url` or `hub.url` in --config"
        )
    return config


def _make_uplink(config: AgentConfig, queue: SendQueue) -> Uplink:
    """Make the configured uplink. The other is not imported, to save memory."""
    if config.mqtt:
        from fabricmon.fleet.transport.mqtt_agent import MqttUplink

        return MqttUplink(config.mqtt, queue)
    from fabricmon.fleet.transport.https_agent import HttpsUplink

    assert config.hub
    return HttpsUplink(config.hub, queue)


class Agent:
    """Collects and sends. `load` reads the config, at the start and on each SIGHUP."""

    def __init__(self, load: Callable[[], AgentConfig]) -> None:
        self._load = load
        self._config = _with_destination(load())
        self._queue = SendQueue(self._config)
        self._requests: asyncio.Queue[Literal["stop", "reload", "crash"]] = asyncio.Queue()
        self._server: asyncio.Server | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        ask = self._requests.put_nowait
        service.handle_signals(stop=lambda: ask("stop"), reload=lambda: ask("reload"))
        watchdog = asyncio.create_task(service.feed_watchdog())
        try:
            uplink = _make_uplink(self._config, self._queue)
            self._server = await self._listen(self._config)
            self._start(uplink)
            service.notify_ready()
            while (request := await self._requests.get()) == "reload":
                service.notify_reloading()
                await self._reload()
                service.notify_ready()
            service.notify_stopping()
            await self._runner.close()
            if request == "crash":
                raise RunError("the agent stopped on an internal error; its spool is kept")
            await self._flush()
            self._uplink.expect_stop()
        finally:
            await stop_tasks(watchdog, *self._tasks)
            if self._server:
                self._server.close()
            self._queue.close()

    def _start(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._ports = HostPorts(self._config.host, self._config.interval)
        self._runner = CollectorRunner(self._config, self._take)
        self._queue.health = self._runner.health
        self._tasks = [asyncio.create_task(each.run()) for each in (self._runner, uplink)]
        for task in self._tasks:
            task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("internal error", exc_info=error)
            self._requests.put_nowait("crash")

    def _take(self, readings: list[Reading]) -> None:
        self._queue.add(readings, more_coming=self._runner.busy)
        if self._server:
            self._ports.update(readings, time.monotonic())

    async def _listen(self, config: AgentConfig) -> asyncio.Server | None:
        return await start_server(config.agent.listen, self) if config.agent.listen else None

    async def _reload(self) -> None:
        try:
            config = _with_destination(self._load())
            if config.data_dir != self._config.data_dir:
                raise InputError("a new data_dir takes a restart")
            uplink = _make_uplink(config, self._queue)
            if config.agent.listen != self._config.agent.listen:
                old, self._server = self._server, await self._listen(config)
                if old:
                    old.close()
        except (InputError, RunError) as error:
            log.error("keeping the old config: %s", error)
            return
        await self._runner.close()
        self._uplink.expect_stop()
        await stop_tasks(*self._tasks)
        self._config = config
        self._queue.configure(config)
        self._start(uplink)
        log.info("reloaded the config")

    async def _flush(self) -> None:
        deadline = time.monotonic() + FLUSH_SECONDS
        while left := sum(spool.readings for spool in self._queue.spools):
            if not self._uplink.connection.connected or time.monotonic() > deadline:
                log.info("%d readings stay in the spool for the next start", left)
                return
            self._queue.ask()
            await asyncio.sleep(0.25)

    @property
    def ready(self) -> bool:
        return self._runner.first_round.is_set()

    def metrics(self, with_ports: bool) -> list[Metric]:
        now = time.monotonic()
        ports = self._ports.metrics(now) if with_ports else []
        return agent_metrics(self._queue, self._uplink.connection.connected, now) + ports
