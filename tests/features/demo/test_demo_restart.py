"""The demo, restarted on its data folder, shows only what its simulation did."""

import asyncio
import shutil
from collections import Counter

import pytest

from fabricmon.daemon import main
from fabricmon.features.demo.component import Simulating
from fabricmon.features.demo.simulator.counters import Counters
from fabricmon.util.times import rfc3339
from tests.support.daemon import START, Rig

pytestmark = pytest.mark.slow

ERRORS = ("link_downs", "symbol_errors", "crc_errors", "rx_errors", "tx_discards")


class Demo(Rig):
    demo = True

    def __init__(self, folder, now):
        super().__init__(folder, interval=30)
        self.now = now

    async def __aenter__(self):
        await super().__aenter__()
        self.source = self.core.component(Simulating)
        await self.source.begin()
        return self

    async def run(self, seconds):
        for _ in range(seconds // 30):
            self.now += 30
            self.source.step()
            await self.feed([])

    async def errors(self):
        window = {"from_": rfc3339(START - 86400), "to": rfc3339(START + 86400), "limit": 10_000}
        rows = (await self.get("/api/v1/reports/errors", **window))["rows"]
        return +Counter({name: sum(row["errors"].get(name, 0) for row in rows) for name in ERRORS})

    async def events(self):
        query = "SELECT kind, count(*) FROM events GROUP BY kind"
        found = dict(await self.core.query(lambda db: db.exec_driver_sql(query).all()))
        return {kind: found.get(kind, 0) for kind in ("reset", "restart", "part_swap")}

    async def faults(self):
        return {alert["id"]: (alert["kind"], alert["state"]) for alert in await self.alerts()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A data folder in which a host has rebooted and a module has been swapped."""

    async def run(folder):
        async with Demo(folder, START) as demo:
            demo.source.simulation.inject("host_reboot", "demo-roce", "gpu-09")
            demo.source.simulation.inject("part_swap", "demo-roce", "gpu-14")
            await demo.run(270)
            await main._flush(demo.core)
            await demo.run(30)  # and then it is killed
            assert all((await demo.events()).values())
            return folder, demo.now

    return asyncio.run(run(tmp_path_factory.mktemp("demo")))


@pytest.fixture
def simulated(monkeypatch):
    """The errors that the simulation makes from now on."""
    made = Counter()

    def advance(counters, *arguments, real=Counters.advance):
        made.subtract({name: int(counters._total(name).sum()) for name in ERRORS})
        real(counters, *arguments)
        made.update({name: int(counters._total(name).sum()) for name in ERRORS})

    monkeypatch.setattr(Counters, "advance", advance)
    return made


@pytest.mark.parametrize("pause", [2, 5 * 3600])
async def test_a_restart_invents_nothing(first_run, simulated, tmp_path, pause):
    folder, ended = first_run
    folder = shutil.copytree(folder, tmp_path / "data")
    stored = Demo(folder, ended)
    await Rig.__aenter__(stored)
    errors, events, faults = await stored.errors(), await stored.events(), await stored.faults()
    await stored.__aexit__()
    async with Demo(folder, ended + pause) as demo:
        await demo.run(900)  # long enough for an alert to resolve that is not found again
        assert await demo.errors() == errors + simulated and simulated["link_downs"]
        assert await demo.events() == events
        assert await demo.faults() == faults
        assert len(demo.core.engine.firing) == 3
