"""A port stays with its host when its card moves, and the card's past is no new error."""

import pytest

from tests.fabric.hosts import (
    confined,
    counted,
    device_names,
    error_rows,
    events,
    guid,
    host,
    leaf,
    nic,
    swept,
)
from tests.support.daemon import Rig
from tests.support.watch import Watch, port

PAST = {1: 1000, 2: 50_000, 3: 7}  # the errors that each card has counted, and keeps


def exchange(time, back):
    """Each host that is on, with its card and that card's errors.

    Card 1 gets 3 errors in h1, and then 5 in h2. The hosts are off from 30 s until they are `back`.
    """
    errors = PAST | {1: PAST[1] + 3 * (time >= 20) + 5 * (time >= 190)}
    cards = {1: 1, 2: 2} if time < 30 else {n: 3 - n for n in (1, 2) if time >= back[n - 1]}
    return {f"h{n}": (card, errors[card]) for n, card in cards.items()}


def agents(time, hosts):
    boot = "first" if time < 30 else "second"
    return [
        host(time, name, nic(card, crc_errors=errors), boot=f"{name} {boot}")
        for name, (card, errors) in hosts.items()
    ]


def sweep(time, hosts, factory_names=False):
    names = {n: f"ConnectX7 {guid(c)}" if factory_names else n for n, (c, _) in hosts.items()}
    ends = [(names[n], hosts[n][0]) if n in hosts else None for n in ("h1", "h2")]
    nics = [swept(time, names[n], nic(card, crc_errors=e)) for n, (card, e) in hosts.items()]
    return [leaf(time, *ends), *nics]


VIEWS = {
    "agents": agents,
    "confined agents": lambda time, hosts: [confined(each) for each in agents(time, hosts)],
    "sweep": sweep,
    "sweep first": lambda time, hosts: sweep(time, hosts) + agents(time + 1, hosts),
    "agents first": lambda time, hosts: agents(time, hosts) + sweep(time + 1, hosts),
    "factory names": lambda time, hosts: (
        sweep(time, hosts, factory_names=True) + VIEWS["confined agents"](time + 1, hosts)
    ),
    "one agent": lambda time, hosts: sweep(time, hosts) + agents(time + 1, hosts)[:1],
}


@pytest.mark.parametrize(
    "back",
    [(100, 150), *(pytest.param(each, marks=pytest.mark.slow) for each in [(150, 100), (30, 30)])],
    ids=str,
)
@pytest.mark.parametrize("view", VIEWS)
async def test_two_hosts_exchange_a_card(tmp_path, view, back):
    async with Rig(tmp_path) as rig:
        for time in range(0, 220, 10):
            await rig.feed(VIEWS[view](time, exchange(time, back)))
            if time == 120:
                await rig.crash()
        assert await counted(rig) == {"h1": 3, "h2": 5}
        [fabric] = rig.core.engine.fabrics
        assert device_names(fabric) in (["h1", "h2"], ["h1", "h2", "leaf"])
        if fabric.ports.find_device("leaf"):
            peers = [str(fabric.ports.find_port("leaf", name).peer) for name in "12"]
            assert peers == ["h1 mlx5_0/1", "h2 mlx5_0/1"]
        assert sorted(row["device"] for row in await events(rig, "part_swap")) == ["h1", "h2"]
        assert not await rig.alerts(kind="duplicate_name")


def test_a_switch_alone_follows_an_exchange():
    watch = Watch()
    watch.feed(leaf(0, ("h1", 1), ("h2", 2)))
    watch.feed(leaf(10, None, None))
    watch.feed(leaf(100, ("h1", 2), None))
    watch.feed(leaf(110, ("h1", 2), ("h2", 1)))
    assert [watch.port("leaf", name).peer.device.name for name in "12"] == ["h1", "h2"]


@pytest.mark.slow
@pytest.mark.parametrize("others", [0, 1], ids=["its only card", "one of two"])
@pytest.mark.parametrize("back", [100, 200])
async def test_a_card_moves_to_a_new_host(tmp_path, others, back):
    async with Rig(tmp_path) as rig:
        for time in range(0, 260, 10):
            kept, errors = [nic(11, "mlx5_1/1")][:others], 900 + 3 * (time >= 20)
            readings = [host(time, "h9", nic(9))]
            if time < 30:
                readings += [host(time, "h1", nic(1, crc_errors=errors), *kept, boot="first")]
            if time >= back:
                readings += [host(time, "h1", nic(3), *kept, boot="second")]
            if time >= 150:
                moved = nic(1, crc_errors=errors + 5 * (time >= 240))
                readings += [host(time, "h3", moved, boot="third")]
            await rig.feed(readings)
            if time == 170:
                await rig.crash()
        assert await counted(rig) == {"h1": 3, "h3": 5}
        assert len(await error_rows(rig)) == 3 + others


def test_cards_that_change_slots_leave_each_port_its_cable():
    def slots(time, *cards, boot):
        nics = [
            nic(c, f"mlx5_{n}/1", crc_errors=PAST[c], info={"pci_address": f"0000:0{n}:00.0"})
            for n, c in enumerate(cards)
        ]
        return host(time, "h", *nics, boot=boot)

    watch = Watch()
    watch.feed(slots(0, 1, 2, boot="a"))
    before = [(each.id, each.name) for each in watch.fabric.ports]
    watch.feed(slots(100, 2, 1, boot="b"))
    assert [(each.id, each.name) for each in watch.fabric.ports] == before
    assert [watch.total("crc_errors", name=f"mlx5_{n}/1") for n in (0, 1)] == [1000, 50_000]


@pytest.mark.parametrize("order", [1, -1])
def test_a_card_moves_to_a_free_slot_and_a_new_one_takes_its_place(order):
    watch = Watch()
    watch.feed(host(0, "h", nic(1, crc_errors=PAST[1])))
    for time in (100, 110, 120):
        nics = [nic(2, crc_errors=PAST[2]), nic(1, "mlx5_1/1", crc_errors=PAST[1])]
        watch.feed(host(time, "h", *nics[::order], boot="b"))
    assert sorted(each.name for each in watch.fabric.ports) == ["mlx5_0/1", "mlx5_1/1"]
    assert not watch.alerts


async def test_a_backlog_that_spans_the_change_of_a_card_with_only_a_mac(tmp_path):
    def roce(time, card, errors, boot):
        return host(time, "h", port(mac=f"0c:42:a1:00:00:0{card}", crc_errors=errors), boot=boot)

    async with Rig(tmp_path) as rig:
        await rig.feed([roce(0, 1, 4, "a"), roce(10, 1, 7, "a"), roce(99, 2, 900, "b")])
        assert await counted(rig) == {"h": 3}


async def test_a_source_without_addresses_waits_to_hear_whether_the_card_is_another(tmp_path):
    def both(time, card, boot):
        ethtool = host(time, "h", nic(0, crc_errors=PAST[card]), source="ethtool", boot=boot)
        return ethtool, host(time + 0.1, "h", port("mlx5_0/1", guid=guid(card)), boot=boot)

    async with Rig(tmp_path) as rig:
        for each in (*both(0, 1, "a"), *both(10, 1, "a"), *both(99, 2, "b"), *both(109, 2, "b")):
            await rig.feed([each])
        assert await counted(rig) == {}
        assert not rig.core.engine.fabrics[0].waiting
