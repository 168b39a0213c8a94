"""Run the daemon's own collectors, and restart them when their settings change."""

import asyncio
from collections.abc import Mapping

from prometheus_client import Metric

from fabricmon.collect.health import CollectorHealth
from fabricmon.collect.metrics import collector_metrics
from fabricmon.collect.runner import CollectorRunner
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.reading import Reading
from fabricmon.util.tasks import stop_tasks

_SETTINGS = ("collectors", "interval", "sysfs_root", "host", "fabric")


class Collecting(Component[HubConfig]):
    label = "Collecting"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._runner: CollectorRunner | None = None
        self._restart = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._restart.clear()
            runner = self._runner = CollectorRunner(self.config, self._submit, self.core.clock)
            tasks = asyncio.create_task(runner.run()), asyncio.create_task(self._get_ready(runner))
            try:
                await self._restart.wait()
            finally:
                await runner.close()
                await stop_tasks(*tasks)

    def _submit(self, readings: list[Reading]) -> None:
        for hook in self.core.on_collected:
            hook(readings)
        self.core.inbox.submit(readings)

    async def _get_ready(self, runner: CollectorRunner) -> None:
        await runner.first_round.wait()
        self.core.inbox.flush()
        self.core.ready = True

    @property
    def health(self) -> Mapping[str, CollectorHealth]:
        return self._runner.health if self._runner else {}

    def metrics(self) -> list[Metric]:
        return collector_metrics(self.health)

    def reconfigure(self, before: HubConfig) -> None:
        if any(getattr(before, name) != getattr(self.config, name) for name in _SETTINGS):
            self._restart.set()
