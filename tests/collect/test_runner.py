import asyncio
import selectors
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fabricmon.collect import runner as runner_module
from fabricmon.collect.health import CollectorHealth
from fabricmon.collect.metrics import collector_metrics
from fabricmon.collect.runner import CollectorRunner
from fabricmon.fleet.settings import AgentConfig
from fabricmon.model.collector import Collection, Collector, CollectorError, CollectorSettings, Note
from fabricmon.util.metrics import render
from tests.support.counting import numbered, numbers


class JumpingLoop(asyncio.SelectorEventLoop):
    """Its clock jumps to the next timer instead of waiting for it."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.DefaultSelector()
        poll = selector.select

        def select(timeout):
            self.now += timeout or 0
            return poll(0)

        selector.select = select
        super().__init__(selector)

    def time(self):
        return self.now


def now():
    return asyncio.get_running_loop().time()


@pytest.fixture
def play(monkeypatch):
    """Run `script(runner)` with a collector for each keyword, which gives its `collect`."""

    def play(script, config=None, model=CollectorSettings, emit=None, **collects):
        kinds = {
            name: type(name, (Collector,), {"collect": collect, "settings_model": model})
            for name, collect in collects.items()
        }
        monkeypatch.setattr(runner_module, "collector_class", kinds.__getitem__)
        monkeypatch.setattr(runner_module, "HOST_COLLECTORS", tuple(kinds))
        runner = CollectorRunner(config or AgentConfig(), emit or play.emitted.extend, clock=now)
        with asyncio.Runner(loop_factory=JumpingLoop) as loop:
            play.result = loop.run(script(runner))
        return runner

    play.emitted = []
    return play


def running(seconds):
    async def script(runner):
        task = asyncio.create_task(runner.run())
        await asyncio.sleep(seconds)
        await runner.close()
        await task

    return script


def taking(seconds):
    """Each reading is numbered with the time when its collection began."""

    async def collect(self):
        began = round(now())
        await asyncio.sleep(seconds)
        return Collection([numbered(began)], {"leaf-01": True}, 1, [Note("warning", "odd", "mend")])

    return collect


@pytest.mark.parametrize(("seconds", "starts"), [(3, [0, 10, 20, 30, 40]), (12, [0, 20])])
def test_collections_neither_drift_nor_overlap(play, caplog, seconds, starts):
    runner = play(running(45), a=taking(seconds))
    assert numbers(play.emitted) == starts
    assert runner.health["a"] == CollectorHealth(
        success=True,
        duration=seconds,
        last_success=starts[-1] + seconds,
        errors=len(starts),
        targets={"leaf-01": True},
    )
    assert caplog.messages == ["a: odd (mend)"]


def test_a_crash_or_a_hang_costs_only_its_own_collector(play, caplog):
    async def crash(self):
        raise KeyError("x")

    runner = play(running(135), good=taking(0), crash=crash, hang=taking(1e6))
    assert numbers(play.emitted) == list(range(0, 140, 10))
    assert [health.failures for health in runner.health.values()] == [0, 14, 2]
    assert runner.first_round.is_set()
    assert caplog.text.count("KeyError") == caplog.text.count("did not end within 60 s") == 1


def test_the_log_tells_of_a_recovery_and_of_a_relapse(play, caplog):
    async def hangs_twice(self):
        await asyncio.sleep(1e6 if now() in (0, 100) else 0)
        return Collection()

    caplog.set_level("INFO")
    play(running(200), a=hangs_twice)
    assert caplog.messages == ["a: a collection did not end within 60 s", "a: collects again"] * 2


def test_so_it_does_of_one_device_and_repeats_no_standing_note(play, caplog):
    async def loses_a_switch(self):
        silent = now() in (10, 20, 50)
        notes = [Note("info", "no LLDP"), *[Note("warning", "leaf-01 is silent")] * silent]
        return Collection(targets={"leaf-01": not silent}, notes=notes)

    caplog.set_level("INFO")
    play(running(100), a=loses_a_switch)
    outage = ["a: leaf-01 is silent", "a: answering again: leaf-01"]
    assert caplog.messages == ["a: no LLDP", *outage, *outage]


def test_a_collection_that_ignores_being_cancelled_is_not_overlapped(play):
    starts = []

    async def stubborn(self):
        starts.append(now())
        while now() < 100:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(100 - now())
        return Collection()

    runner = play(running(125), stubborn=stubborn)
    assert starts[0] == 0 and 100 <= starts[1] <= 110
    assert runner.health["stubborn"].success


@pytest.mark.parametrize(("daemon", "starts"), [(10, [0, 60, 120]), (100, [0, 100])])
def test_a_collectors_own_default_interval_counts_only_if_slower(play, daemon, starts):
    class Slow(CollectorSettings):
        interval: float = 60

    play(running(125), AgentConfig(interval=daemon), Slow, optics=taking(0))
    assert numbers(play.emitted) == starts


def test_collecting_once_includes_what_was_handed_over(play):
    async def streaming(self):
        self.context.emit([numbered(1)])
        return Collection([numbered(2)])

    play(CollectorRunner.collect_once, gnmi=streaming)
    assert numbers(play.emitted) == [1, 2]


def test_examining_gives_each_collectors_notes_and_failures(play):
    async def denied(self):
        raise CollectorError("no access", "run as root")

    play(CollectorRunner.examine, a=taking(0), b=denied)
    assert play.result == {
        "a": [Note("warning", "odd", "mend")],
        "b": [Note("error", "no access", "run as root")],
    }


def test_a_failing_consumer_does_not_stop_collection(play):
    assert play(running(25), emit=lambda readings: 1 / 0, a=taking(0)).health["a"].errors == 3


def test_with_no_collectors_the_first_round_is_over(play):
    runner = play(running(1), AgentConfig(collectors={}), a=taking(0))
    assert runner.first_round.is_set() and play.emitted == []


def test_a_devices_name_stays_text_in_the_metrics():
    name = 'leaf"} 1\n\\'
    text = render(
        collector_metrics({"snmp": CollectorHealth(errors=2, targets={name: False})})
    ).decode()
    samples = {s.name: s for f in text_string_to_metric_families(text) for s in f.samples}
    assert samples["fabricmon_collector_target_up"].labels == {"collector": "snmp", "target": name}
    assert samples["fabricmon_collector_errors_total"].value == 2


def test_a_collection_that_is_cancelled_from_within_or_gives_nonsense_is_a_failure(play):
    async def cancelled(self):
        raise asyncio.CancelledError

    async def nonsense(self):
        return None

    runner = play(running(25), a=cancelled, b=nonsense)
    assert [health.failures for health in runner.health.values()] == [3, 3]


def test_what_a_collection_gives_after_it_was_given_up_is_dropped(play):
    async def late(self):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(1e6 if now() == 10 else 0)
        return Collection([numbered(round(now()))])

    runner = play(running(85), a=late)
    assert (numbers(play.emitted), runner.health["a"].failures) == ([0, 80], 1)
