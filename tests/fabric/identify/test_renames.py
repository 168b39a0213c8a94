"""A renamed host is one device, with one history and the same open alerts."""

import msgspec
import pytest

from fabricmon.model.reading import Sender
from tests.fabric.hosts import confined, counted, device_names, error_rows, host, leaf, nic, swept
from tests.support.daemon import Rig
from tests.support.watch import Watch

BOOT_ID = "0b9e3f0c-5a52-4a41-9d3c-7d1f6f1c2a90"
SAME_AGENT = Sender(stream="a" * 16, confined=True, former_hosts=("node-7",))
RULES = {"link_errors": {"enabled": False}}  # the errors here only show that nothing is lost


def agent(time, name, card=1, **fields):
    return host(time, name, nic(card, crc_errors=500 + time // 10), **fields)


def sweep(time, name):
    return [leaf(time, (name, 1)), swept(time, name, nic(1, crc_errors=500 + time // 10))]


VIEWS = {
    "agent": lambda time, name: [agent(time, name)],
    "confined": lambda time, name: [confined(agent(time, name), SAME_AGENT)],
    "no GUID": lambda time, name: [confined(agent(time, name, 0, boot=BOOT_ID), SAME_AGENT)],
    "no boot id": lambda time, name: [agent(time, name, boot=None)],
    "two sources": lambda time, name: [agent(time, name, 0, source="ethtool"), agent(time, name)],
    "sweep": sweep,
    "sweep first": lambda time, name: [*sweep(time, name), *VIEWS["confined"](time + 1, name)],
    "stale sweep": lambda time, name: [*sweep(time, "node-7"), *VIEWS["confined"](time + 1, name)],
}


@pytest.mark.slow
@pytest.mark.parametrize("view", VIEWS)
async def test_one_history_under_the_new_name(tmp_path, view):
    async with Rig(tmp_path, rules=RULES) as rig:
        for time in range(0, 210, 10):
            await rig.feed(VIEWS[view](time, "node-7" if time < 50 else "gpu-1"))
            if time in (50, 120):
                await rig.crash()
        [row] = [row for row in await error_rows(rig) if row["device"] != "leaf"]
        assert (row["device"], row["errors"]) == ("gpu-1", {"crc_errors": 20})
        assert not await rig.alerts()
        assert set(device_names(rig.core.engine.fabrics[0])) - {"leaf"} == {"gpu-1"}


@pytest.mark.slow
@pytest.mark.parametrize("cards", [1, 4])
async def test_a_rename_with_a_restart_keeps_the_history_and_the_open_alert(tmp_path, cards):
    def nics(time):
        dead = nic(1, state="down" if time else "up", crc_errors=4 * (10 < time < 100))
        return [dead, *(nic(n + 1, f"mlx5_{n}/1") for n in range(1, cards))]

    async with Rig(tmp_path, rules=RULES) as rig:
        for time in range(0, 100, 10):
            await rig.feed([host(time, "node-7", *nics(time))])
        [before] = await rig.alerts()
        for time in range(300, 500, 10):
            await rig.feed([host(time, "gpu-1", *nics(time), boot="b")])
            if time == 300:
                await rig.crash()
        [after] = await rig.alerts(state="firing")
        assert (after["id"], after["culprit"]["device"]) == (before["id"], "gpu-1")
        assert [row["device"] for row in await error_rows(rig)] == ["gpu-1"] * cards
        assert await counted(rig) == {"gpu-1": 4}


def test_the_gap_alert_of_the_former_name_resolves():
    watch = Watch(rules=RULES)
    for time in range(0, 400, 10):
        named = [agent(time, "node-7" if time < 50 else "gpu-1")][: not 50 <= time < 300]
        watch.feed(agent(time, "h9", 9), *named)
    assert [(alert.kind, alert.state) for alert in watch.alerts] == [("monitoring_gap", "resolved")]


def test_a_spare_that_takes_a_dead_hosts_name_leaves_no_gap_under_its_own():
    watch = Watch(rules=RULES)
    for time in range(0, 900, 10):
        dead = [agent(time, "gpu-1", 2, boot="dead")] if time < 50 else []
        watch.feed(*dead, agent(time, "spare" if time < 200 else "gpu-1"))
    assert [(alert.culprit.device, alert.state) for alert in watch.alerts] == [
        ("gpu-1", "resolved")
    ]


def test_clones_with_the_same_adapters_are_no_rename():
    watch = Watch(rules=RULES)
    for time in range(0, 200, 10):
        watch.feed(*[agent(time, name, boot=BOOT_ID) for name in ("h1", "h2")][: 1 + (time > 40)])
    assert device_names(watch.fabric) == ["h1", "h2"]
    assert [watch.total("crc_errors", name, "mlx5_0/1") for name in ("h1", "h2")] == [519, 519]
    assert not watch.alerts


def test_a_lone_card_on_another_cable_is_in_another_host():
    watch = Watch(rules=RULES)
    watch.feed(host(0, "h1", nic(1, peer=("leaf", "1"))))
    watch.feed(host(300, "h2", nic(1, peer=("leaf", "2")), boot="b"))
    assert device_names(watch.fabric) == ["h1", "h2", "leaf"]


def test_a_host_may_take_its_former_name_again_and_so_may_another_machine():
    watch = Watch(rules=RULES)
    for time in range(0, 300, 10):
        watch.feed(agent(time, "h2" if 50 <= time < 150 else "h1"))
    watch.feed(agent(140, "h2"), at=290)  # late
    assert device_names(watch.fabric) == ["h1"]
    watch.feed(agent(300, "h1"), agent(300, "h2", 2, boot="b"))
    assert device_names(watch.fabric) == ["h1", "h2"]
    assert watch.total("crc_errors", "h1", "mlx5_0/1") == 530
    assert not watch.alerts


@pytest.mark.parametrize(
    ("proof", "names"),
    [
        ({}, ["gpu-1", "gpu-7"]),
        ({"former_hosts": ("gpu-1",)}, ["gpu-7"]),
        ({"hosts": ("gpu-*",)}, ["gpu-7"]),
    ],
)
@pytest.mark.parametrize("boot", [BOOT_ID, "b"], ids=["its boot id", "another"])
def test_a_confined_agent_must_prove_which_host_it_was(proof, names, boot):
    watch = Watch(rules=RULES)
    watch.feed(confined(agent(0, "gpu-1", boot=BOOT_ID)))
    sender = msgspec.convert({"stream": "other", "confined": True} | proof, Sender)
    watch.feed(agent(300, "gpu-7", boot=boot, sender=sender))
    assert device_names(watch.fabric) == names


def test_former_names_are_bounded_and_expire():
    watch = Watch(limits={"retire_after": "1h"})
    for n in range(30):
        watch.feed(agent(100 * n, f"h{n}"))
    [(device, keys)] = watch.fabric.ports.devices.items()
    assert len(keys) == 9
    for time in range(3000, 12_000, 600):
        watch.feed(agent(time, "h29", interval=600))
    assert watch.fabric.ports.devices == {device: ["h29"]}
