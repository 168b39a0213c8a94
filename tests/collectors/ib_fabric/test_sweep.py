"""The collector against the real ibsim, opensm and infiniband-diags."""

import re

import msgspec
import pytest

from fabricmon.model.info import PORT_INFO
from fabricmon.model.reading import Peer, Reading
from fabricmon.model.signals import SIGNALS
from tests.support.ibsim import Net, rail_fabric

ERRORS = {
    "SymbolErrorCounter": "symbol_errors",
    "LinkErrorRecoveryCounter": "link_recoveries",
    "LinkDownedCounter": "link_downs",
    "PortRcvErrors": "rx_errors",
    "PortRcvRemotePhysicalErrors": "rx_remote_errors",
    "PortRcvSwitchRelayErrors": "rx_relay_errors",
    "PortXmitDiscards": "tx_discards",
    "PortXmitConstraintErrors": "tx_constraint_errors",
    "PortRcvConstraintErrors": "rx_constraint_errors",
    "LocalLinkIntegrityErrors": "link_integrity_errors",
    "ExcessiveBufferOverrunErrors": "buffer_overruns",
    "VL15Dropped": "vl15_drops",
    "PortXmitWait": "xmit_wait_ticks",
}


async def test_every_port_is_reported_though_none_has_an_error(watch):
    rig = watch()
    ports, net = await rig.sweep(), rig.sim.net
    assert rig.devices == {"gpu0", "gpu1", "gpu2", "gpu3", "leaf0", "leaf1", "spine0", "spine1"}
    assert len(ports) == 8 + 2 * 7 + 2 * 2
    assert sum(port.state == "up" and "rx_bytes" in port.values for port in ports.values()) == 24
    near, far = ports["leaf1", "3"], ports["gpu2", "mlx5_1/1"]
    assert (near.guid, near.speed_bps, near.width) == (net.guid("leaf1"), 200e9, 4)
    assert near.peer == Peer(device="gpu2", port="mlx5_1/1", kind="host", guid=far.guid)
    assert far.peer == Peer(device="leaf1", port="3", kind="switch", guid=near.guid)
    assert far.guid == net.guid("gpu2 mlx5_1")
    spare = ports["leaf0", "7"]
    assert (spare.state, spare.speed_bps, spare.peer, spare.values) == ("down", None, None, {})
    assert rig.collection.targets == dict.fromkeys(["leaf0", "leaf1", "spine0", "spine1"], True)
    assert (rig.collection.errors, rig.collection.notes) == (0, [])


async def test_readings_keep_to_the_model(watch):
    rig = watch()
    await rig.sweep()
    readings = rig.collection.readings
    assert msgspec.json.decode(msgspec.json.encode(readings), type=list[Reading]) == readings
    assert {(r.fabric, r.interval, r.rank) for r in readings} == {("pod", 10, 0)}
    assert all(rig.now <= reading.time < rig.now + 5 for reading in readings)
    assert [reading.device for reading in readings if reading.subnet] == ["gpu0"]
    for port in rig.ports.values():
        assert port.values.keys() <= SIGNALS.keys() and port.info.keys() <= PORT_INFO.keys()


async def test_each_error_counter_is_read_at_both_ends_and_never_reset(watch):
    rig = watch()
    for value, name in enumerate(ERRORS, 1):
        rig.sim.set_counter("gpu3 mlx5_1", 1, name, value)
    rig.sim.set_counter("leaf1", 4, "SymbolErrorCounter", 77)
    for _ in range(2):
        ports = await rig.sweep()
        values = ports["gpu3", "mlx5_1/1"].values
        assert [values[signal] for signal in ERRORS.values()] == list(range(1, 14))
        assert ports["leaf1", "4"].values["symbol_errors"] == 77
    report = rig.sim.run("perfquery", ports["gpu3", "mlx5_1/1"].info["lid"], 1)
    shown = dict(re.findall(r"^(\w+):\.+(\d+)$", report, re.MULTILINE))
    assert {ERRORS[name]: int(shown[name]) for name in ERRORS}.items() <= values.items()


async def test_counters_at_their_ceiling_are_marked(watch):
    rig = watch()
    for name, value in (
        ("LinkDownedCounter", 255),
        ("PortXmitWait", 2**32 - 1),
        ("VL15Dropped", 255),
    ):
        rig.sim.set_counter("leaf0", 2, name, value)
    assert (await rig.sweep())["leaf0", "2"].saturated == ("link_downs", "xmit_wait_ticks")


async def test_rate_is_per_port_and_data_is_times_four_whatever_the_width(watch, simulate):
    net = rail_fabric()
    net.set_rate("leaf0", 2, "2xHDR")
    net.set_rate("leaf0", 3, "4xEDR")
    net.set_rate("leaf0", 4, "1xQDR")
    rig = watch(simulate(net))
    before = await rig.sweep()
    assert [(before["leaf0", p].speed_bps, before["leaf0", p].width) for p in "1234"] == [
        (200e9, 4),
        (100e9, 2),
        (100e9, 4),
        (10e9, 1),
    ]
    rig.sim.set_counter("leaf0", 2, "PortXmitData", 10**12, "PortCountersExtended")
    sent = (await rig.sweep())["leaf0", "2"].values["tx_bytes"]
    assert 0 <= sent - 4 * 10**12 < 100_000  # the simulator counts the queries too


async def test_a_pulled_host_cable_is_down_at_the_switch_and_absent_at_the_host(watch):
    rig = watch()
    await rig.sweep()
    rig.sim.pull("leaf1", 2)
    ports = await rig.sweep()
    assert rig.state("leaf1", "2") == "down"
    assert ("gpu1", "mlx5_1/1") not in ports and rig.state("gpu1", "mlx5_0/1") == "up"
    rig.sim.plug("leaf1", 2)
    await rig.until(
        lambda: "tx_bytes" in getattr(rig.ports.get(("gpu1", "mlx5_1/1")), "values", {})
    )
    await rig.until(lambda: rig.state("leaf1", "2") == rig.state("gpu1", "mlx5_1/1") == "up")
    assert rig.ports["leaf1", "2"].peer.device == "gpu1"


async def test_a_pulled_uplink_is_found_though_no_counter_moves(watch):
    rig = watch(status_interval=9999, topology_interval=9999)
    await rig.sweep()
    rig.sim.pull("leaf1", 6)
    for _ in range(3):
        await rig.sweep()
    assert rig.state("leaf1", "6") == rig.state("spine1", "2") == "down"


async def test_a_disabled_port_is_admin_down(watch):
    rig = watch()
    await rig.sweep()
    rig.sim.run("ibportstate", "-G", rig.sim.net.guid("leaf1"), 7, "disable")
    rig.sim.pull("leaf1", 2)
    await rig.sweep(after=200)
    assert (rig.state("leaf1", "2"), rig.state("leaf1", "7")) == ("down", "admin_down")


async def test_swapped_cables_get_their_new_far_ends(watch):
    rig = watch()
    await rig.sweep()
    rig.sim.pull("leaf0", 2)
    rig.sim.pull("leaf1", 2)
    await rig.sweep()
    rig.sim.command('Link "leaf0"[2] "gpu1 mlx5_1"[1]')
    peers = []
    await rig.until(lambda: peers.append(rig.ports["leaf0", "2"].peer) or peers[-1])
    assert {peer.port for peer in peers if peer} == {"mlx5_1/1"}


async def test_a_dead_switch_is_absent_and_its_neighbours_report_their_ports_down(watch):
    rig = watch()
    await rig.sweep()
    rig.sim.kill_switch("spine0")
    await rig.sweep()
    assert "spine0" not in rig.devices
    assert rig.state("leaf0", "5") == "down"
    for _ in range(2):  # before and after a new discovery
        await rig.until(lambda: "tx_bytes" in getattr(rig.ports.get(("leaf1", "5")), "values", {}))
        assert rig.state("leaf1", "5") == "down" and rig.collection.targets["spine0"] is False
        await rig.until(lambda: not rig.subnets[0].partial)
    rig.sim.revive_switch("spine0")
    await rig.until(lambda: rig.collection.targets["spine0"])


async def test_a_silent_switch_makes_the_discovery_partial_and_nothing_down(watch):
    rig = watch(topology_interval=1)
    await rig.sweep()
    rig.sim.silence("leaf1")
    await rig.until(lambda: any("partial" in note.message for note in rig.collection.notes))
    assert rig.subnets[0].partial and rig.collection.targets["leaf1"] is False
    assert rig.devices == {"gpu0", "gpu1", "gpu2", "gpu3", "leaf0", "spine0", "spine1"}
    toward = rig.ports["spine0", "2"]
    assert (toward.state, toward.peer.device) == ("up", "leaf1")
    assert [key for key, port in rig.ports.items() if port.state != "up"] == [("leaf0", "7")]
    rig.sim.silence("leaf1", 0)
    await rig.until(lambda: len(rig.ports) == 26 and not rig.subnets[0].partial)


async def test_hosts_behind_a_switch_that_discovery_cannot_pass_are_still_swept(watch):
    rig = watch(topology_interval=1)
    await rig.sweep()
    rig.sim.command('Error "leaf1" 100 17')  # it drops NodeInfo, and forwards as ever
    await rig.until(lambda: any("partial" in note.message for note in rig.collection.notes))
    assert "leaf1" not in rig.devices
    assert "tx_bytes" in rig.ports["gpu2", "mlx5_1/1"].values


async def test_a_switch_on_the_skip_list_gets_no_query(watch, simulate, asked):
    sim = simulate()
    rig = watch(sim, skip_switches=["spine*1", int(sim.net.guid("leaf1"), 16)])
    await rig.sweep()
    assert rig.collection.targets == {"leaf0": True, "spine0": True}
    assert not rig.devices & {"spine1", "leaf1"} and not rig.subnets[0].partial
    assert rig.ports["leaf0", "6"].peer.device == "spine1"
    assert "tx_bytes" in rig.ports["gpu1", "mlx5_1/1"].values
    left = {t.port.lid for t in rig.collector.monitors[0].subnet.endports if t.skipped}
    assert len(left) == 2 and not left & {route for route, _ in asked}
    assert {route for route, _ in asked if isinstance(route, bytes)} == {b""}


async def test_a_lid_that_moved_never_gives_another_switchs_counters(watch):
    rig = watch()
    rig.sim.set_counter("spine0", 1, "SymbolErrorCounter", 5)
    await rig.sweep()
    first, second = (
        t for t in rig.collector.monitors[0].subnet.endports if "spine" in t.node.device
    )
    lids = first.port.lid, second.port.lid
    second.port.lid, first.port.lid = lids  # as if the manager had swapped them since
    ports = await rig.sweep()
    assert ports["spine0", "1"].values == ports["spine1", "1"].values == {}
    await rig.until(lambda: rig.ports["spine0", "1"].values)
    assert rig.ports["spine0", "1"].values["symbol_errors"] == 5


async def test_names_sharp_nodes_and_factory_adapters(watch, simulate, tmp_path):
    net = Net()
    factory = "MT4129 ConnectX7   Mellanox Technologies"
    adapters = ["mgmt HCA-1", factory, factory, "Mellanox Technologies Aggregation Node"]
    for index, description in enumerate(adapters, 1):
        net.add("Ca", f"ca{index}", 1, description)
        net.link(f"ca{index}", 1, "switch", index)
    net.add("Switch", "switch", 4, "Quantum Mellanox Technologies")
    (tmp_path / "map").write_text(f'{net.guid("switch")} "edge-1"\n')
    rig = watch(simulate(net), node_name_map=tmp_path / "map")
    ports = await rig.sweep()
    unnamed = {f"MT4129 ConnectX7 Mellanox Technologies 0x{guid:016x}" for guid in (0x2000, 0x3000)}
    assert rig.devices == {"edge-1", "mgmt"} | unnamed
    assert ports["edge-1", "1"].peer.port == "HCA-1/1"
    assert (ports["edge-1", "4"].info["role"], ports["edge-1", "4"].peer) == ("aggregation", None)


async def test_it_runs_on_a_switch(watch, simulate):
    rig = watch(simulate(node="spine1"))
    assert len(await rig.sweep()) == 26
    assert rig.managers() == [("gpu0", "master")]


async def test_with_its_own_cable_pulled_it_says_nothing_of_the_rest(watch, simulate):
    rig = watch(simulate(node="gpu2 mlx5_0"))
    await rig.sweep()
    rig.sim.pull("leaf0", 3)
    for _ in range(4):
        assert list(await rig.sweep()) == [("gpu2", "mlx5_0/1")]
        assert (rig.state("gpu2", "mlx5_0/1"), rig.subnets) == ("down", [])
    assert "nothing answers beyond ibsim0/1" in rig.collection.notes[0].message
    rig.sim.plug("leaf0", 3)
    await rig.until(lambda: len(rig.ports) == 26)


async def test_partition_keys_are_recorded(watch):
    ports = await watch().sweep()
    assert ports["gpu1", "mlx5_0/1"].info["pkeys"] == "0xffff"


async def test_a_stopped_manager_leaves_none(watch, simulate):
    rig = watch(simulate(node="gpu2 mlx5_1"))
    await rig.sweep()
    assert rig.managers() == [("gpu0", "master")]
    rig.sim.stop_manager()
    ports = await rig.sweep()
    assert rig.managers() == []
    assert sum(port.state == "up" and bool(port.values) for port in ports.values()) == 24


@pytest.mark.slow
async def test_a_failover_names_the_new_master(watch):
    rig = watch()
    rig.sim.start_manager("gpu3 mlx5_1", until="STANDBY")
    await rig.sweep()
    name = rig.subnets[0].name
    assert rig.managers() == [("gpu0", "master"), ("gpu3", "standby")]
    rig.sim.stop_manager()
    await rig.until(lambda: rig.managers() == [("gpu3", "master")])
    assert rig.subnets[0].name == name


async def test_a_subnet_that_never_had_a_manager_is_in_init(watch, simulate):
    rig = watch(simulate(manager=False))
    ports = await rig.sweep()
    assert sum(port.state == "init" and not port.values for port in ports.values()) == 24
    assert rig.managers() == []
    rig.sim.start_manager()
    await rig.until(
        lambda: sum(p.state == "up" and bool(p.values) for p in rig.ports.values()) == 24
    )
    assert rig.managers() == [("gpu0", "master")]


async def test_a_link_that_returns_without_a_manager_is_stuck_in_init(watch):
    rig = watch()
    await rig.sweep()
    rig.sim.stop_manager()
    rig.sim.pull("leaf1", 3)
    rig.sim.plug("leaf1", 3)
    await rig.sweep()
    assert rig.state("leaf1", "3") == rig.state("gpu2", "mlx5_1/1") == "init"


async def test_doctor_states_the_load_without_a_sweep_and_is_not_below_the_truth(watch):
    rig = watch(cables_per_sweep=0)
    notes = await rig.collector.examine()
    assert rig.collector.monitors[0].queries == 0
    assert "4 switches, 8 adapter ports, 24 linked ports" in notes[0].message
    stated = float(re.search(r"up to (\d+) queries a second", notes[0].message)[1])
    await rig.sweep()
    sent = 0
    for _ in range(12):
        await rig.sweep()
        sent += rig.collector.monitors[0].queries
    assert sent / 120 <= stated < 2 * sent / 120
