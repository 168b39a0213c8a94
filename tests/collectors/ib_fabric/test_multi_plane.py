"""Tests a multi-plane port. ibsim stands for one plane, behind the limits of the two devices."""

import pytest

from fabricmon_collectors.ib_fabric.channel import Channel, LocalPort
from fabricmon_collectors.ib_fabric.subnet import KnownSubnet
from fabricmon_collectors.ib_fabric.topology import IbNode, Topology
from fabricmon_collectors.ib_fabric.worker import SUBNET_CLASS

SIMULATED = LocalPort("ibsim0", 1)


@pytest.fixture
def planes(monkeypatch):
    """Make the simulated port the first plane of `mlx5_0/1`."""
    ask, port = Channel.ask, LocalPort("mlx5_0", 1, SIMULATED)

    def checked(self, through, mad_class, requests, *rest):
        assert through == (SIMULATED if mad_class == SUBNET_CLASS else port)
        assert all(isinstance(route, bytes) == (through == SIMULATED) for route, _ in requests)
        return ask(self, SIMULATED, mad_class, requests, *rest)

    monkeypatch.setattr(Channel, "ask", checked)
    monkeypatch.setattr(Channel, "local_ports", lambda self: [(port, "InfiniBand")])


@pytest.mark.parametrize("ports", ["mlx5_0", "ibsim0/1"])
async def test_the_first_plane_is_swept_and_a_warning_says_so(watch, planes, ports):
    rig = watch(ports=[ports])
    rig.sim.set_counter("leaf1", 2, "SymbolErrorCounter", 7)
    assert len(await rig.sweep()) == 26
    switch, adapter = rig.ports["leaf1", "2"], rig.ports["gpu1", "mlx5_1/1"]
    assert (switch.values["symbol_errors"], switch.speed_bps) == (7, 200e9)
    assert (adapter.state, adapter.speed_bps, adapter.values["symbol_errors"]) == ("up", None, 0)
    assert rig.managers() == [("gpu0", "master")]
    [note] = rig.collection.notes
    assert note.message == "mlx5_0/1 has several planes, and only the first is used"


async def test_a_master_that_is_not_on_this_plane_is_not_reported_missing(watch, planes):
    rig = watch()
    rig.sim.stop_manager()
    assert len(await rig.sweep()) == 26 and rig.subnets == []


async def test_a_dead_spine_is_routed_around(watch, planes):
    rig = watch()
    await rig.sweep()
    rig.sim.kill_switch("spine0")
    await rig.sweep()
    await rig.sweep()
    assert {name for name, up in rig.collection.targets.items() if not up} == {"spine0"}


async def test_counters_are_not_read_from_a_lid_that_has_moved(watch, planes):
    rig = watch()
    await rig.sweep()
    nodes = rig.collector.monitors[0].subnet.topology.nodes.values()
    leaves = [node for node in nodes if node.device in ("leaf0", "leaf1")]
    for one, other in zip(*(leaf.ports.values() for leaf in leaves), strict=True):
        one.lid, other.lid = other.lid, one.lid
    ports = await rig.sweep()
    assert (ports["leaf0", "2"].values, ports["leaf1", "2"].values) == ({}, {})


def test_where_a_discovery_finds_every_plane_the_guid_means_the_first():
    adapter, subnet = IbNode("adapter", 0xA0, "gpu0 mlx5_0"), KnownSubnet("test")
    for plane in (3, 1, 2, 4):
        adapter.port(plane, guid=0xA0, lid=7)
    subnet.merge(Topology({0xA0: adapter}))
    subnet.index(lambda node: False)
    assert subnet.by_guid[0xA0].port.number == 1
