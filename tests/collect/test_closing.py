"""A reload or a stop may come between a collection's end and the handing over of its readings."""

import asyncio

from fabricmon.collect import runner
from fabricmon.fleet.settings import AgentConfig
from fabricmon.model.collector import Collection, Collector
from tests.support.counting import numbered, numbers


async def test_a_collection_that_has_ended_is_handed_over_once(monkeypatch):
    ended, emitted = asyncio.Event(), []

    class Quick(Collector):
        async def collect(self):
            ended.set()
            return Collection([numbered(1)])

    monkeypatch.setattr(runner, "collector_class", lambda name: Quick)
    monkeypatch.setattr(runner, "HOST_COLLECTORS", ["quick"])
    collecting = runner.CollectorRunner(AgentConfig(), emitted.extend)
    running = asyncio.create_task(collecting.run())
    await ended.wait()
    await collecting.close()
    await running
    await collecting.close()
    assert numbers(emitted) == [1]
