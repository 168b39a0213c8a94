"""The demo's source of readings: a simulated fabric, in place of collectors."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.collect.health import CollectorHealth
from fabricmon.collect.metrics import collector_metrics
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.features.demo.routes import demo_routes
from fabricmon.features.demo.simulator import SOURCE, LastSeen, demo_simulation, resume_demo
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.util.metrics import metric_family

log = logging.getLogger(__name__)

MIN_STEP_SECONDS = 0.01


class Simulating(Component[HubConfig]):
    label = "Simulating"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.simulation, self._history = demo_simulation(core.clock(), core.config.interval)
        self._step_seconds = 0.0

    def routers(self) -> Sequence[APIRouter]:
        return [demo_routes(self.simulation, lambda: self.core.ready)]

    async def begin(self) -> None:
        """Resume from the history in the data folder, or else play 15 simulated minutes."""
        names = {pod.fabric for pod in self.simulation.pods}
        if stored := [each for each in self.core.engine.fabrics if each.name in names]:
            log.info("This fabric is SIMULATED. It goes on from the history in the data folder")
            heard = max(float(each.table.heard.max()) for each in stored)
            # The simulation stood still while the demo was stopped.
            time = max(heard, self.core.clock() - self.simulation.interval)
            resume_demo(self.simulation, time, {each.name: _last_seen(each) for each in stored})
        else:
            log.info("This fabric is SIMULATED. Playing its last 15 minutes, with three faults")
            for readings in self._history:
                self.core.ingest(readings)
                self.core.evaluate(readings[-1].time)
                await asyncio.sleep(0)
        if self.core.clock() - self.simulation.time >= self.simulation.interval:
            self.step()

    async def run(self) -> None:
        self.core.ready = True
        log.info("Open http://%s in a browser", self.core.config.listen)
        while True:
            due = self.simulation.time + self.simulation.interval
            await asyncio.sleep(max(0, due - self.core.clock()))
            self.step()

    def step(self) -> None:
        """Advance to the present, however late, since a simulation that lags looks like a gap."""
        started, lag = time.monotonic(), self.core.clock() - self.simulation.time
        self.core.ingest(self.simulation.step(max(lag, MIN_STEP_SECONDS)))
        self._step_seconds = time.monotonic() - started

    @property
    def health(self) -> Mapping[str, CollectorHealth]:
        duration, last = self._step_seconds, self.simulation.time
        return {SOURCE: CollectorHealth(success=True, duration=duration, last_success=last)}

    def metrics(self) -> list[Metric]:
        text = "1 while the readings come from a simulated fabric"
        return [
            metric_family("fabricmon_simulated", text, [({}, 1)]),
            *collector_metrics(self.health),
        ]


def _last_seen(fabric: Fabric) -> LastSeen:
    """Return the simulation's last readings, as the restored fabric remembers them."""
    seen, names = LastSeen(), {port: (port.device.name, port.name) for port in fabric.ports}
    for column, counter in fabric.counters.items():
        if baselines := counter.totals.sources.get(SOURCE):
            seen.counts[column] = {
                name: int(baselines.raw[baselines.slot(port.row)])
                for port, name in names.items()
                if counter.read_at(port.row, SOURCE) > NEVER
            }
    for device in fabric.ports.devices:
        if (source := device.sources.get(SOURCE)) and source.boot_id:
            seen.boot_ids[device.name] = source.boot_id
    seen.module_serials = {name: port.module_serial or "" for port, name in names.items()}
    return seen
