"""Virtual functions that come and go leave nothing that grows without bound."""

import pytest
import sqlalchemy as sa

from fabricmon.fabric.ports import Feed
from fabricmon.storage.history.retention import prune
from fabricmon.storage.tables import events as events_table
from tests.fabric.hosts import counted, events, host, nic
from tests.support.daemon import START, Rig
from tests.support.watch import Watch

VIRTUAL = {"role": "virtual"}


def function(number, name="mlx5_8/1", info=VIRTUAL, **fields):
    mac, alias = f"02:00:00:00:{number // 256:02x}:{number % 256:02x}", f"net{number}"
    return nic(1000 + number, name, mac=mac, aliases=(alias,), info=info, **fields)


@pytest.mark.parametrize(
    ("info", "swaps"), [(VIRTUAL, 0), ({}, 3)], ids=["on a host", "in a guest"]
)
async def test_each_new_function_replaces_the_last(tmp_path, info, swaps):
    async with Rig(tmp_path) as rig:
        for n in range(30):
            new = function(n, info=info, crc_errors=100 * n, peer=("leaf", "1") if info else None)
            await rig.feed([host(10 * n, "h", new, nic(1, peer=("leaf", "1")))])
        ports = rig.core.engine.fabrics[0].ports
        assert sorted(ports.find_device("h").names) == ["mlx5_0/1", "mlx5_8/1", "net29"]
        assert len(ports.by_address) <= 3
        assert len(await events(rig, "part_swap")) == swaps
        assert len(await events(rig, "recabled")) == 1
        assert await counted(rig) == {}


def test_functions_with_ever_new_names_retire_within_hours():
    watch = Watch()
    for n in range(200):
        watch.feed(host(600 * n, "h", nic(1), function(n, f"mlx5_{n + 8}/1"), interval=600))
    assert len(watch.fabric.ports) <= 14
    assert len(watch.fabric.ports.find_device("h").names) <= 28


def test_an_adapter_with_ever_new_names_keeps_only_the_latest():
    watch = Watch()
    for n in range(50):
        watch.feed(host(10 * n, "h", nic(1, f"rdma{n}/1")))
    device = watch.fabric.ports.find_device("h")
    assert list(device.names) == list(device.sources["rdma"].feeds) == ["rdma49/1"]


@pytest.mark.slow
async def test_what_an_earlier_release_piled_up_is_shed(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.feed([host(0, "h", nic(1, aliases=("ens1",)), function(0))])
        [fabric] = rig.core.engine.fabrics
        physical, virtual = fabric.ports
        source = virtual.feeds[0].source
        for n in range(500):
            virtual.device.names |= {f"veth{n}": virtual, f"dev{n}": physical}
            fabric.record("part_swap", virtual, START, part="adapter", was=str(n), now=str(n + 1))
        fabric.ports.add_feed(Feed(virtual, source, "mlx5_77/1", time=START - 10))
        fabric.record("part_swap", physical, START, part="adapter", was="1", now="2")
        await rig.feed([host(3 * 86400 - 1, "h", nic(1, aliases=("ens1",)), function(0))], START)
        await rig.crash()
        device = rig.core.engine.fabrics[0].ports.find_device("h")
        assert set(device.names) == {"mlx5_0/1", "ens1", "dev498", "dev499", "mlx5_8/1", "net0"}
        assert set(device.sources["rdma"].feeds) == {"mlx5_0/1", "mlx5_8/1"}
        with rig.core.database.begin() as connection:
            while prune(connection, "default", 86400, START + 3 * 86400):
                pass
            swaps = sa.select(events_table.c.port_id).filter_by(kind="part_swap")
            assert connection.scalars(swaps).all() == [physical.id]
