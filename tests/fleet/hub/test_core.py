"""What goes wrong in one component of the daemon stays there."""

import asyncio
import time

import pytest

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.features.demo.simulator import Simulation
from fabricmon.fleet.hub import core as module
from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.hub.core import Component
from fabricmon.fleet.hub.leadership import Leadership
from fabricmon.model.errors import InputError
from fabricmon.storage.fence import DeposedError
from fabricmon.util.metrics import render
from fabricmon.util.tasks import stop_tasks
from tests.fleet.hub.rig import SMALL
from tests.support.counting import numbered
from tests.support.daemon import Rig
from tests.support.postgres import postgres  # noqa: F401


class Broken(Component):
    label = "Broken"
    runs = 0

    def _fail(self, *_):
        raise ValueError("a bug")

    restore = catching_up = evaluated = drain = reconfigure = _fail

    async def run(self):
        self.runs += 1
        if self.runs < 3:
            self._fail()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.slow
async def test_a_component_that_fails_in_every_hook_stops_no_alert(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(module, "FIRST_RESTART_SECONDS", 0)
    async with Rig(tmp_path) as rig:
        broken, simulation = Broken(rig.core), Simulation([SMALL])
        rig.core.components.insert(0, broken)
        rig.core.store.buffers.insert(0, broken)
        rig.core.restore()
        await asyncio.create_task(rig.core.run_component(broken))
        main.reload(rig.core, lambda: rig.core.config)
        simulation.inject("pause_storm")
        await rig.play(simulation, 60)
        assert [alert["kind"] for alert in await rig.alerts()] == ["pause_storm"]
        counts = {"restore": 1, "run": 2, "reconfigure": 1, "catching_up": 6, "evaluated": 6}
        assert rig.core.errors == {("Broken", hook): count for hook, count in counts.items()}
        text = render(rig.core.component(Hub).metrics()).decode()
    assert 'fabricmon_internal_errors_total{hook="evaluated",part="Broken"} 6' in text
    assert caplog.text.count("Internal error in Broken.evaluated") == 3


async def test_a_reading_that_breaks_the_engine_costs_only_itself(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.feed([numbered(1, "a"), numbered(1, "b", ports=[None]), numbered(1, "c")])
        assert {port.device.name for port in rig.core.engine.fabrics[0].ports} == {"a", "c"}
        assert rig.core.errors == {("Engine", "ingest"): 1}


async def test_a_shard_keeps_only_its_own_fabrics(tmp_path, caplog):
    async with Rig(tmp_path, ingest={"fabrics": ["a"]}) as rig:
        await rig.feed([numbered(n, fabric=fabric) for n in (1, 2) for fabric in "ab"])
        assert (list(rig.core.engine.watched), rig.core.engine.refused_readings) == (["a"], 2)
    assert caplog.text.count("'b', which is not in ingest.fabrics") == 1


async def test_a_reload_keeps_what_needs_a_restart_and_all_of_a_bad_config(tmp_path, caplog):
    async with Rig(tmp_path) as rig:
        before = rig.core.config
        for failure in (InputError("line 3: unknown key"), KeyError("a bug")):

            def load(failure=failure):
                raise failure

            main.reload(rig.core, load)
            assert rig.core.config is before
        bad_broker = {"mqtt": {"url": "mqtts://127.0.0.1", "ca_file": tmp_path / "absent"}}
        main.reload(rig.core, lambda: Config.model_validate(rig.config | bad_broker))
        assert rig.core.config is before

        changes = {"history": {"url": "postgresql://127.0.0.1/a", "retention": "500d"}}
        changes["ingest"] = {"fabrics": ["a"], "shed_after": 7}
        main.reload(rig.core, lambda: Config.model_validate(rig.config | changes))
        history, ingest = rig.core.config.history, rig.core.config.ingest
        assert (history.url, history.retention) == (None, 500 * 86400)
        assert (ingest.fabrics, rig.core.component(Hub).ingester.overload.shed_after) == ((), 7)
    assert "`history.url` takes a restart" in caplog.text


@pytest.mark.slow
async def test_a_step_of_the_clock_retires_nothing_before_new_readings_come(tmp_path, caplog):
    async with Rig(tmp_path, interval=0.1) as rig:
        await rig.feed([numbered(1)])
        detecting = asyncio.create_task(rig.core.detect())
        await asyncio.sleep(0)
        rig.now += 30 * 86400
        await until(lambda: rig.core.clock_steps)
        assert len(rig.core.engine.fabrics[0].ports) == 1 and rig.core.engine.now < rig.now
        await stop_tasks(detecting)
    assert "The clock stepped forward" in caplog.text


@pytest.mark.slow
async def test_the_components_of_a_deposed_hub_can_no_longer_read(tmp_path, postgres):  # noqa: F811
    class Reader(Component):
        label = "Reader"

        async def run(self):
            try:
                await self.core.query(lambda connection: None)
            except DeposedError:
                return "deposed"
            return "active"

    history = {"url": postgres.new_database()}
    async with Rig(tmp_path, history=history) as old, Rig(tmp_path, history=history) as new:
        first, second = (Leadership(r.core.database, r.core.store.fence, []) for r in (old, new))
        await first.win()
        assert await asyncio.create_task(old.core.run_component(Reader(old.core))) == "active"
        first.resign()
        await second.win()
        assert await asyncio.create_task(old.core.run_component(Reader(old.core))) == "deposed"
        assert await old.alerts() == []  # the API still answers
        await first.keep()
        first.resign()
        second.resign()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "both"),
    [([], ["a"], False), (["a"], [], False), (["a", "b"], ["b", "c"], False), (["a"], ["b"], True)],
)
async def test_hubs_are_active_together_only_on_other_fabrics(
    tmp_path,
    postgres,  # noqa: F811
    caplog,
    first,
    second,
    both,
):
    caplog.set_level("INFO")
    history = {"url": postgres.new_database()}
    async with Rig(tmp_path, history=history) as one, Rig(tmp_path, history=history) as other:
        active = Leadership(one.core.database, one.core.store.fence, first)
        newcomer = Leadership(other.core.database, other.core.store.fence, second)
        await active.win()
        winning = asyncio.create_task(newcomer.win())
        await until(lambda: winning.done() or "standing by" in caplog.text)
        assert winning.done() == both
        active.resign()
        await winning
        newcomer.resign()


async def test_slow_queries_keep_neither_the_loop_nor_a_commit_waiting(tmp_path):
    async with Rig(tmp_path) as rig:
        released = []

        def slow(connection):
            while not released:
                time.sleep(0.01)

        queries = [asyncio.create_task(rig.core.query(slow)) for _ in range(40)]
        await asyncio.sleep(0.1)
        await rig.feed([numbered(1)])
        assert not any(query.done() for query in queries)
        released.append(True)
        await asyncio.gather(*queries)


async def test_metric_labels_keep_the_values_of_release_0_1(tmp_path):
    components = {"Api", "Auditing", "Collecting", "Exporting", "Hub", "OnCall", "Page"}
    components |= {"Reporting", "Scheduling"}
    async with Rig(tmp_path) as rig:
        assert {each.label for each in rig.core.components} >= components
        buffers = {each.label for each in rig.core.store.buffers}
        assert buffers >= components | {"Keeper", "AlertLedger", "OutageLog"}


@pytest.mark.parametrize(
    ("ports", "pauses"), [(1000, (1, 5)), (80_000, (2, 8)), (250_000, (5, 15))]
)
def test_a_large_hub_runs_its_rules_and_commits_less_often(tmp_path, ports, pauses):
    core = main.build(Config(data_dir=tmp_path), lambda: 0.0)
    core.engine.watch("default").fabric.ports.by_id = dict.fromkeys(range(ports))
    assert (core.rules_pause, core.commit_pause) == pauses
    core.database.dispose()
