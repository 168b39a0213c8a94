import asyncio
import os

import pytest

from fabricmon.model.collector import Context
from fabricmon_collectors.ib_fabric import IbFabricCollector
from fabricmon_collectors.ib_fabric.channel import Channel
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from tests.support.ibsim import Simulator, rail_fabric


class Rig:
    """A collector on a simulated fabric, with a clock that moves one interval for each sweep."""

    def __init__(self, sim, **settings):
        self.sim = sim
        self.now = 1_000_000.0
        context = Context("watcher", fabric="pod", interval=10, clock=lambda: self.now)
        self.collector = IbFabricCollector(IbFabricSettings(**settings), context)

    async def sweep(self, after=10):
        self.now += after
        self.collection = await self.collector.collect()
        swept = [each for each in self.collection.readings if each.source == "ib_fabric"]
        self.devices = {each.device for each in swept}
        self.ports = {(each.device, port.name): port for each in swept for port in each.ports}
        self.subnets = [each.subnet for each in swept if each.subnet]
        return self.ports

    async def until(self, condition):
        """Keep sweeping, so that opensm and the background discovery have time to finish."""
        for _ in range(300):
            await self.sweep()
            if condition():
                return
            await asyncio.sleep(0.05)
        pytest.fail("the sweeps never showed it")

    def state(self, device, port):
        return self.ports[device, port].state

    def managers(self):
        return [(manager.device, manager.state) for manager in self.subnets[0].managers]


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    started = []

    def start(net=None, node=None, manager=True):
        sim = Simulator(tmp_path / f"sim{len(started)}", net or rail_fabric(), manager)
        started.append(sim.__enter__())
        sim.attach(monkeypatch, node)
        return sim

    yield start
    for sim in started:
        sim.__exit__()


@pytest.fixture
def asked(monkeypatch):
    """Records every request that is sent."""
    requests, ask = [], Channel.ask

    def record(self, port, mad_class, batch, *rest):
        requests.extend(batch)
        return ask(self, port, mad_class, batch, *rest)

    monkeypatch.setattr(Channel, "ask", record)
    return requests


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a shell script on the PATH. It logs its arguments to the file that is returned."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def write(name, body):
        log = tmp_path / f"{name}.log"
        log.touch()
        (folder / name).write_text(f'#!/bin/sh\necho "$@" >> {log}\n{body}\n')
        (folder / name).chmod(0o755)
        return log

    return write


@pytest.fixture
async def watch(simulate):
    rigs = []

    def start(sim=None, **settings):
        rigs.append(Rig(sim or simulate(), **({"cables_per_sweep": 0} | settings)))
        return rigs[-1]

    yield start
    for rig in rigs:
        await rig.collector.close()
