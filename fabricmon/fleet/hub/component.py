"""Take agents' readings into the core, from the broker and over HTTPS."""

import asyncio
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.active import Update
from fabricmon.fabric.identify.renames import former_names
from fabricmon.fleet.hub.agent_states import AgentState, agent_states
from fabricmon.fleet.hub.api import Api
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.ingester import Ingester
from fabricmon.fleet.hub.metrics import hub_metrics
from fabricmon.fleet.hub.routes import agent_routes
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport.mqtt_hub import MqttIngest
from fabricmon.fleet.transport.refusals import AgentKey
from fabricmon.storage.store import Write
from fabricmon.util.metrics import metric_family
from fabricmon.util.tasks import run_until_one_ends

WATCH_SECONDS = 0.25


class Hub(Component[HubConfig]):
    label = "Hub"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        config = core.config
        self.ingester = Ingester(config.ingest, config.limits, core.inbox.submit, core.clock)
        self._broker: MqttIngest | None = None
        self._mqtt: MqttSettings | None = None  # the settings of `_broker`

    def routers(self) -> Sequence[APIRouter]:
        return [agent_routes(self.core, self.ingester, self.agent_states)]

    def restore(self, connection: sa.Connection) -> None:
        self.ingester.restore(connection)
        self._await_agents()

    def check(self, config: HubConfig) -> None:
        if config.mqtt:
            config.mqtt.tls_context()

    def reconfigure(self, before: HubConfig) -> None:
        self.ingester.configure(self.config.ingest, self.config.limits)
        if self._broker and self._mqtt and self._mqtt == self.config.mqtt:
            self._broker.reload_certificates()

    async def run(self) -> None:
        self._await_agents()
        while True:
            self._mqtt, self._broker = self.config.mqtt, None
            if self._mqtt:
                receiver, on_status = self.ingester.receiver, self.ingester.take_status
                self._broker = MqttIngest(self._mqtt, receiver, on_status, self._await_agents)
            listening = [self._broker.run()] if self._broker else []
            await run_until_one_ends(self._watch(), *listening)

    async def _watch(self) -> None:
        """Pass steps of the clock on to the ingester, until the broker's settings change."""
        steps = self.core.clock_steps
        while self._mqtt == self.config.mqtt:
            await asyncio.sleep(WATCH_SECONDS)
            if steps != self.core.clock_steps:
                steps = self.core.clock_steps
                self.ingester.clock_stepped()

    def _await_agents(self) -> None:
        self.ingester.registry.await_return(self.core.clock())

    def catching_up(self) -> Collection[str]:
        return self.ingester.catching_up()

    def evaluated(self, updates: list[Update]) -> None:
        for fabric in self.core.engine.fabrics:
            self.ingester.forget(fabric.name, former_names(fabric))
            self.ingester.note_refused(fabric.name, fabric.refused_devices)
            fabric.refused_devices.clear()

    def agent_states(self) -> dict[AgentKey, AgentState]:
        return agent_states(self.ingester, self.core.component(Api).auth, self.core.clock())

    def drain(self) -> Write | None:
        return self.ingester.drain()

    def metrics(self) -> list[Metric]:
        core = self.core
        return [
            metric_family(
                "fabricmon_internal_errors_total",
                "Exceptions that a component of the daemon raised; the log has them",
                [({"part": part, "hook": hook}, n) for (part, hook), n in core.errors.items()],
            ),
            metric_family(
                "fabricmon_store_lost_writes_total",
                "Writes to the history that could never succeed, and were given up",
                [({"ledger": ledger}, n) for ledger, n in core.store.lost.items()],
            ),
            metric_family(
                "fabricmon_clock_steps_total",
                "Times that this machine's clock has stepped forward",
                [({}, core.clock_steps)],
            ),
            metric_family(
                "fabricmon_ingest_broker_up",
                "Whether the hub is connected to the MQTT broker",
                [({}, self._broker.connection.connected)] if self._broker else [],
            ),
            *(hub_metrics(self.ingester, self.agent_states(), core.clock()) if core.active else ()),
        ]
