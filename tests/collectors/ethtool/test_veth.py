"""The collector against the real kernel, in a namespace of its own."""

import asyncio
import dataclasses
import errno
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from fabricmon_collectors.ethtool import EthtoolCollector, collector, ioctl, links, stats
from tests.collectors.host.rig import Rig
from tests.support.needs import need_tool
from tests.support.netns import VethPair
from tests.support.sysfs import FakeSysfs, write_files


@pytest.fixture
def pair():
    with VethPair() as made, made.inside():
        yield made


@pytest.fixture
def host(tmp_path):
    return FakeSysfs(tmp_path / "sys", rails=0)


@pytest.fixture
async def watch(pair, host):
    rigs = []

    def start(**settings):
        rigs.append(Rig(EthtoolCollector, host.root, Path("/proc"), **{"lldp": False} | settings))
        return rigs[-1]

    yield start
    for rig in rigs:
        await rig.collector.close()


def sysfs_text(pair, name, interface="veth0"):
    return pair.run("cat", f"/sys/class/net/{interface}/{name}").strip()


def put_in_tree(pair, host, interface="veth0"):
    address = sysfs_text(pair, "address", interface)
    write_files(host.root / "class/net" / interface, {"address": address})


def send_frames(count):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind(("veth0", 0))
        for _ in range(count):
            raw.send(b"\xff" * 6 + b"\x02" * 6 + b"\x88\xb5" + bytes(986))


async def test_a_veth_has_state_identity_and_traffic(pair, watch):
    rig = watch(interfaces=["veth*"])
    before = (await rig.ports())["veth0"]
    send_frames(50)
    pair.ip("link", "set", "veth0", "mtu", "9000")
    (port,) = (await rig.ports()).values()
    (reading,) = rig.last.readings
    assert (reading.source, reading.rank, reading.time) == ("ethtool", 1, rig.now)
    assert (port.link_layer, port.state, port.speed_bps) == ("ethernet", "up", 10e9)
    assert port.mac == sysfs_text(pair, "address")
    assert (port.info["driver"], port.info["mtu"]) == ("veth", "9000")
    assert 50_000 <= port.values["tx_bytes"] - before.values["tx_bytes"] < 52_000
    assert port.values["rx_errors"] == 0
    assert not {"crc_errors", "pfc_rx_frames"} & port.values.keys()
    assert (rig.last.errors, rig.last.notes, rig.last.targets) == (0, [], {"veth0": True})


async def test_each_flap_between_readings_adds_one_and_has_its_time(pair, watch):
    rig = watch(interfaces="veth*")
    before = (await rig.ports())["veth0"].values["link_downs"]
    times = []
    for _ in range(2):
        rig.now += 3
        times.append(rig.now)
        pair.flap()
        await asyncio.sleep(0.01)
    port = (await rig.ports())["veth0"]
    assert (port.state, port.values["link_downs"] - before) == ("up", 2)
    assert port.down_times == tuple(times)
    assert (await rig.ports())["veth0"].down_times == ()
    assert rig.emitted == []


async def test_a_burst_of_flaps_is_counted_in_full_though_few_are_announced(pair, watch, tmp_path):
    rig = watch(interfaces=["veth*"])
    before = (await rig.ports())["veth0"].values["link_downs"]
    (tmp_path / "burst").write_text("link set far0 down\nlink set far0 up\n" * 200)
    pair.ip("-batch", str(tmp_path / "burst"))
    assert (await rig.ports())["veth0"].values["link_downs"] - before == 200


async def test_a_lost_carrier_is_down_and_a_shut_port_is_admin_down(pair, watch):
    pair.unplug()
    ports = await watch(interfaces=["veth0", "far0"]).ports()
    assert (ports["veth0"].state, ports["far0"].state) == ("down", "admin_down")
    assert ports["veth0"].speed_bps is None


async def test_an_operators_bounce_between_readings_is_reported_at_once(pair, watch):
    rig = watch(interfaces=["far0"])
    await rig.ports()
    pair.flap()
    await asyncio.sleep(0.01)
    assert [(p.name, p.state) for each in rig.emitted for p in each.ports] == [
        ("far0", "admin_down")
    ]
    assert (await rig.ports())["far0"].state == "up"


async def test_interfaces_come_go_and_are_excluded(pair, watch):
    rig = watch(interfaces=["veth*", "ens*"], exclude=["veth2"])
    await rig.ports()
    pair.add_pair("veth1", "far1")
    pair.add_pair("veth2", "far2")
    pair.ip("link", "del", "veth0")
    assert list(await rig.ports()) == ["veth1"]
    assert [note.message for note in rig.last.notes] == ["No interface matches ens*"]


async def test_a_netdev_is_reported_as_its_rdma_port_without_the_kernels_traffic(pair, host, watch):
    host.add_device("mlx5_2", "Ethernet", netdev="veth0")
    put_in_tree(pair, host)
    (port,) = (await watch().ports()).values()
    assert (port.name, port.aliases, port.state) == ("mlx5_2/1", ("veth0",), "up")
    assert "link_downs" in port.values and "rx_bytes" not in port.values
    assert await watch(exclude=["mlx5_2"]).ports() == {}


async def test_a_captured_trees_ports_never_get_this_machines_interfaces(host, watch):
    assert await watch().ports() == {}
    host.add_device("mlx5_2", "Ethernet", netdev="veth0")
    assert await watch().ports() == {}
    assert list(await watch(interfaces=["veth0"]).ports()) == ["veth0"]


async def test_with_no_rdma_device_the_physical_wired_ports_are_watched(pair, host, watch):
    pair.add_pair("wlan0", "vf0")
    for name in ("veth0", "far0", "wlan0", "vf0"):
        put_in_tree(pair, host, name)
    files = ("veth0/device/irq", "wlan0/device/irq", "wlan0/phy80211/name", "vf0/device/physfn/irq")
    write_files(host.root / "class/net", dict.fromkeys(files, 1))
    assert list(await watch().ports()) == ["veth0"]
    function = (await watch(interfaces=["vf0"]).ports())["vf0"]
    assert function.info["role"] == "virtual" and "link_downs" not in function.values


def test_the_ioctl_agrees_with_ethtool(pair):
    rows = [
        row.rsplit(":", 1) for row in pair.run(need_tool("ethtool"), "-S", "veth0").splitlines()
    ]
    names = ioctl.unpack_names(ioctl.packed_names("veth0"))
    assert list(zip(names, ioctl.counts("veth0"), strict=True)) == [
        (name.strip(), int(count)) for name, count in rows[1:]
    ]


async def test_the_list_of_names_is_read_again_when_it_grows(pair, watch, monkeypatch):
    monkeypatch.setitem(stats.DRIVERS, "veth", {"rx_priority_discards": ["rx_queue_{n}_drops"]})
    pair.ip("link", "add", "many", "numrxqueues", "4", "numtxqueues", "4", "type", "veth")
    rig = watch(interfaces=["many"])
    for queues in ("1", "3"):
        pair.run(need_tool("ethtool"), "-L", "many", "rx", queues)
        assert len((await rig.ports())["many"].values["rx_priority_discards"]) == int(queues)


@pytest.fixture
def mlx5(monkeypatch):
    """Makes each veth answer the ioctl as mlx5 would, with these counters."""
    counters = {"rx_prio3_pause": 6, "link_down_events_phy": 40, "outbound_pci_stalled_wr": 50}

    def names(_):
        return b"".join(name.encode().ljust(32, b"\0") for name in counters)

    monkeypatch.setattr(ioctl, "driver_info", lambda _: ("mlx5_core", "6.12", "28.39"))
    monkeypatch.setattr(ioctl, "packed_names", names)
    monkeypatch.setattr(ioctl, "counts", lambda _: tuple(counters.values()))
    return counters


async def test_pfc_that_moves_to_another_priority_is_followed_at_once(watch, mlx5):
    rig = watch(interfaces=["veth0"])
    assert (await rig.ports())["veth0"].values["pfc_rx_frames"] == {"3": 6}
    del mlx5["rx_prio3_pause"]
    mlx5["rx_prio4_pause"] = 1
    values = (await rig.ports())["veth0"].values
    assert (values["pfc_rx_frames"], values["link_downs"]) == ({"4": 1}, 40)
    assert "counts pause frames but not time paused" in await rig.examined()


async def test_counters_that_fail_are_unknown_and_not_taken_from_elsewhere(
    watch, mlx5, monkeypatch
):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    rig = watch(interfaces=["veth0"])
    await rig.ports()
    monkeypatch.setattr(ioctl, "counts", fail)
    port = (await rig.ports())["veth0"]
    assert (port.state, port.values, rig.last.errors) == ("up", {}, 1)
    assert rig.last.notes[0].message == "veth0: cannot read counters: Input/output error"


async def test_ipoib_gives_pcie_stalls_and_says_nothing_of_the_link(
    pair, host, watch, mlx5, monkeypatch
):
    host.add_device("mlx5_0", netdev="veth0")
    put_in_tree(pair, host)
    as_ipoib = [dataclasses.replace(each, hardware=links.INFINIBAND) for each in links.list_links()]
    monkeypatch.setattr(collector, "list_links", lambda: as_ipoib)
    port = (await watch().ports())["mlx5_0/1"]
    assert (port.state, port.link_layer, port.values) == (
        None,
        None,
        {"pcie_write_stall_ratio": 0.5},
    )


async def test_an_ioctl_that_hangs_costs_that_interface_only(watch, monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(ioctl, "speed_bps", lambda name: name == "far0" and gate.wait())
    rig = watch(interfaces=["veth0", "far0"], timeout=0.5)
    try:
        assert list(await rig.ports()) == ["veth0"]
        assert rig.last.targets == {"far0": False, "veth0": True}
    finally:
        gate.set()


@pytest.mark.slow
async def test_a_hung_lldpctl_is_reported_and_costs_no_counter(pair, watch, tmp_path, monkeypatch):
    lldpctl = tmp_path / "lldpctl"
    lldpctl.write_text("#!/bin/sh\nexec sleep 600\n")
    lldpctl.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    rig = watch(interfaces=["veth0"], lldp=True, timeout=2)
    assert "rx_bytes" in (await rig.ports())["veth0"].values
    assert rig.last.notes[0].message == "lldpctl did not finish in 2 s, and was killed"
    lldpctl.write_text("#!/bin/sh\necho {}\n")
    await rig.ports(after=60)
    assert rig.last.notes == []


async def test_the_neighbour_comes_from_a_real_lldpd(pair, watch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # lldpctl may run as lldpd's own user
        path, config = Path(folder, "socket"), Path(folder, "lldpd.conf")
        settings = ("system hostname leaf-02", "system chassisid leaf", "lldp tx-interval 1")
        config.write_text("".join(f"configure {setting}\n" for setting in settings))
        rig = watch(interfaces=["veth0"], lldp=True, lldp_socket=path, timeout=30)
        lldpd = need_tool("lldpd")
        assert (await rig.ports())["veth0"].peer is None
        assert "lldpctl failed: unable to connect" in rig.last.notes[0].message
        command = pair.command(lldpd, "-d", "-u", path, "-O", config)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
            try:
                async with asyncio.timeout(60):
                    while not (peer := (await rig.ports(after=60))["veth0"].peer):
                        await asyncio.sleep(0.2)
            finally:
                daemon.terminate()
    assert (peer.device, peer.port) == ("leaf-02", "far0")
    assert peer.mac == sysfs_text(pair, "address", "far0")
    assert (await rig.ports())["veth0"].peer == peer
    pair.flap()
    assert (await rig.ports())["veth0"].peer is None


def test_under_ip_netns_exec_with_no_privilege(pair):
    program = """
import asyncio, os, msgspec
from fabricmon.model.collector import Context
from fabricmon_collectors.ethtool import EthtoolCollector, EthtoolSettings
collector = EthtoolCollector(EthtoolSettings(interfaces=["veth*"], lldp=False), Context("host"))
os.setuid(65534)
print(msgspec.json.encode(asyncio.run(collector.collect())).decode())
"""
    collection = json.loads(pair.run(sys.executable, "-c", program))
    (port,) = collection["readings"][0]["ports"]
    assert port["values"]["link_downs"] == int(sysfs_text(pair, "carrier_down_count"))
    assert (collection["errors"], port["speed_bps"]) == (0, 10e9)


async def test_a_representor_is_no_wired_nic(pair, host, watch):
    for name, place in (("veth0", "p0"), ("far0", "pf0vf3")):
        put_in_tree(pair, host, name)
        write_files(host.root / "class/net" / name, {"device/irq": 1, "phys_port_name": place})
    assert list(await watch().ports()) == ["veth0"]
    assert (await watch(interfaces=["far0"]).ports())["far0"].info["role"] == "virtual"


async def test_a_bonds_member_has_its_own_ecn_settings(pair, host, watch, monkeypatch):
    put_in_tree(pair, host)
    write_files(host.root / "class/net/veth0/ecn", {"roce_np/cnp_dscp": 48})
    found = links.list_links()
    bonded = [dataclasses.replace(each, bond=found[0].index) for each in found]
    monkeypatch.setattr(collector, "list_links", lambda: bonded)
    assert (await watch(interfaces=["veth0"]).ports())["veth0"].info["dcqcn"] == "cnp_dscp=48"


async def test_a_site_can_map_a_counter_of_a_driver_that_has_no_table(pair, watch):
    rig = watch(interfaces=["veth0", "lo"], counters={"peer_ifindex": "symbol_errors"})
    ports = await rig.ports()
    (mapped,) = rig.last.readings[1].ports
    assert mapped.values == {"symbol_errors": int(sysfs_text(pair, "iflink"))}
    assert "rx_bytes" in ports["lo"].values  # its driver has no counters at all
