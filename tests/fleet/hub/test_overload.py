"""The hub's policy under overload, on a made-up cost of each reading."""

import pytest

from fabricmon.fleet.hub import overload
from fabricmon.fleet.hub.overload import LoadLevel, Overload
from fabricmon.fleet.transport.wire import unpack
from tests.fleet.hub.rig import Fleet
from tests.fleet.transport.rig import message_of
from tests.support.counting import numbered
from tests.support.daemon import START, Rig


@pytest.fixture
async def fleet(tmp_path):
    async with Rig(tmp_path / "hub", ingest={"shed_after": 60}) as rig:
        fleet = Fleet(rig, tmp_path)
        await fleet.run(30)
        yield fleet


def set_load(fleet, load):
    """A load of 1 is all that the hub can take in."""
    ingester = fleet.ingester
    cost = load * overload.SHARE * 10 / len(fleet.senders)
    ingester._timer = lambda: cost * ingester.readings


async def run(fleet, seconds):
    for _ in range(seconds // 10):
        fleet.collect()
        for _ in range(9):
            fleet.send()
            fleet.rig.now += 1
        await fleet.settle()


@pytest.mark.slow
async def test_a_backlog_that_the_hub_can_work_off_is_deferred_and_nothing_is_shed(fleet):
    set_load(fleet, 0.2)
    fleet.simulation.inject("link_flap")
    fleet.collect(150)
    await run(fleet, 20)
    assert fleet.ingester.overload.level == LoadLevel.DEFERRING
    await run(fleet, 80)
    assert (fleet.ingester.overload.level, fleet.ingester.overload.shed) == (LoadLevel.NONE, 0)
    assert fleet.ingester.readings == len(fleet.senders) * 28


@pytest.mark.slow
async def test_lasting_overload_sheds_late_readings_and_still_counts_and_pages(fleet):
    set_load(fleet, 2)
    fleet.simulation.inject("link_flap", device="gpu-002", duration=300)
    fleet.simulation.inject("pause_storm", device="gpu-001")
    await run(fleet, 400)
    policy = fleet.ingester.overload
    assert policy.level == LoadLevel.SHEDDING and policy.shed > 0
    assert max(sender.spool.readings for sender in fleet.senders.values()) < 20
    assert await fleet.rig.alerts(kind="pause_storm", device="gpu-001")
    set_load(fleet, 0.1)
    await run(fleet, 60)
    assert policy.level == LoadLevel.NONE
    assert await fleet.reported_flaps() == fleet.flaps and fleet.flaps


def test_readings_on_time_get_in_before_a_backlog():
    policy = Overload(shed_after=60)
    policy.review(START)
    policy.spend(0.8 * overload.BURST_SECONDS)
    assert policy.admits(message_of(numbered(1)), START)
    assert not policy.admits(message_of(numbered(1), host="other", backlog=50), START)
    policy.spend(overload.BURST_SECONDS)
    assert not policy.admits(message_of(numbered(1)), START)
    assert policy.admits(message_of(), START)  # a heartbeat costs nothing


def test_shedding_keeps_both_sides_of_a_restart_events_and_what_is_recent():
    def reading(second):
        boot_id, interval = ("a" if second < 450 else "b"), (None if second == 100 else 10)
        return numbered(second, boot_id=boot_id, interval=interval)

    seconds = range(0, 1001, 10)
    message = message_of(*map(reading, seconds), backlog=1, sent_at=START + 1001)
    lines = unpack(message.records[0][1], 2**20).split(b"\n")
    policy = Overload(shed_after=60)
    assert policy.sift(message, lines) == lines
    policy.level = LoadLevel.SHEDDING
    kept = [seconds[lines.index(line)] for line in policy.sift(message, lines)]
    assert kept == [0, 100, 300, 440, 450, 750, 980, 990, 1000]
    assert policy.shed == len(lines) - len(kept)
