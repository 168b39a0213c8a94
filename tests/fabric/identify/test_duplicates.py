"""Of two machines with one name, the first is watched, and an alert tells of the second."""

import pytest

from fabricmon.daemon.replay import play
from fabricmon.model.reading import Sender
from tests.fabric.hosts import counted, events, host, nic
from tests.support.daemon import Rig
from tests.support.watch import Watch, reading

OTHER = {  # how the second machine differs from the first
    "in all": (2, {"boot": "b"}),
    "in boot id": (1, {"boot": "b"}),
    "in GUID": (2, {}),
    "in agent": (1, {"sender": Sender(stream="second", confined=True)}),
}


def first(time, card=1, **fields):
    fields = {"sender": Sender(stream="first", confined=True)} | fields
    return host(time, "localhost", nic(card, crc_errors=40 + time // 50), **fields)


def second(time, card=2, **fields):
    return host(time, "localhost", nic(card, crc_errors=9000 + time), **fields)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 4], ids=["just before", "between"])
@pytest.mark.parametrize("difference", OTHER)
async def test_the_second_is_refused_and_told_of(tmp_path, difference, delay):
    card, fields = OTHER[difference]
    async with Rig(tmp_path) as rig:
        for time in range(0, 160, 10):
            both = [second(time + delay, card, **fields)] if time >= 30 else []
            both.append(first(time))
            for each in sorted(both, key=lambda each: each.time):
                await rig.feed([each])
            if time in (30, 90):
                await rig.crash()
        assert await counted(rig) == {"localhost": 3}
        assert not await events(rig, "restart") + await events(rig, "part_swap")
        [alert] = await rig.alerts()
        assert (alert["kind"], alert["severity"]) == ("duplicate_name", "warning")
        assert alert["summary"].startswith("2 machines report as localhost")


def test_the_first_keeps_its_alerts_among_many_without_guids():
    watch = Watch()
    for time in range(0, 400, 10):
        watch.feed(host(time, "localhost", nic(0, link_downs=time // 60)))
        for n in range(1, 6):
            watch.feed(host(time + n, "localhost", nic(0, link_downs=100 * n), boot=str(n)))
    assert sorted(alert.kind for alert in watch.alerts) == ["duplicate_name", "link_flap"]
    assert watch.alerts[0].summary.startswith("6 machines")
    assert watch.total("link_downs", "localhost", "mlx5_0/1") == 6


def test_a_whole_cluster_from_one_image_raises_one_alert():
    watch = Watch()
    for time in range(0, 70, 10):
        clones = range(300)
        watch.feed(*(host(time + n / 50, "h", nic(0, crc_errors=n), boot=str(n)) for n in clones))
    assert watch.alert.summary.startswith("65 or more machines")
    assert watch.total("crc_errors", name="mlx5_0/1") == 0


async def test_when_the_first_has_gone_the_second_takes_over_without_its_past(tmp_path):
    async with Rig(tmp_path, rules={"duplicate_name": {"clear_after": 30}}) as rig:
        for time in range(0, 250, 10):
            other = host(time + 4, "localhost", nic(0, crc_errors=9000 + (time > 200)), boot="b")
            await rig.feed([first(time, 0), other] if time < 60 else [other])
        assert await counted(rig) == {"localhost": 2}
        [alert] = await rig.alerts(kind="duplicate_name")
        assert alert["state"] == "resolved"


@pytest.mark.parametrize("kind", ["host", "switch"])
def test_without_boot_ids_the_ports_that_both_have_tell_them_apart(kind):
    watch = Watch()
    for time in range(0, 100, 10):
        for ports in ([nic(1, crc_errors=5)], [nic(3, "mlx5_1/1"), nic(2, crc_errors=900)]):
            watch.feed(reading(time + len(ports), *ports, kind=kind))
    assert watch.alert.kind == "duplicate_name"
    assert watch.total("crc_errors", name="mlx5_0/1") == 5


def test_machines_that_each_win_one_source_settle_on_one():
    watch = Watch()
    for time in range(0, 200, 10):
        for delay, source, boot in (
            (0, "rdma", "a"), (1, "ethtool", "b"), (2, "rdma", "b"), (3, "ethtool", "a"),
        ):  # fmt: skip
            watch.feed(host(time + delay, "h", nic(0), source=source, boot=boot))
    sources = watch.fabric.ports.find_device("h").sources.values()
    assert len({source.boot_id for source in sources}) == 1
    assert watch.alert.kind == "duplicate_name"


@pytest.mark.slow
@pytest.mark.parametrize("off", [0, 10, 120])
@pytest.mark.parametrize("card", [1, 2], ids=["restarted", "replaced"])
async def test_a_restart_or_a_replacement_is_one_machine(tmp_path, off, card):
    async with Rig(tmp_path) as rig:
        for time in (0, 10, 20):
            await rig.feed([host(time, "h", nic(1, crc_errors=50))])
        for n in range(6):
            await rig.feed([host(30 + off + 10 * n, "h", nic(card, crc_errors=n), boot="b")])
            if n == 1:
                await rig.feed([host(25, "h", nic(1, crc_errors=50))])  # late, from before
        assert not await rig.alerts(kind="duplicate_name")
        assert await counted(rig) == {"h": 5}


def test_a_recording_that_ends_just_after_a_restart_loses_nothing():
    watch = Watch()
    readings = [host(time, "h", nic(1)) for time in (0, 10, 20)]
    readings.append(host(30, "h", nic(1, crc_errors=3), boot="b"))
    list(play(watch.engine, readings, pytest.fail))
    assert watch.total("crc_errors", name="mlx5_0/1") == 3
