"""What a port's reading holds."""

import shutil
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from fabricmon.model.collector import Note
from fabricmon.model.reading import PortReading
from fabricmon_collectors.ib_fabric import own_ports
from fabricmon_collectors.rdma import collector
from fabricmon_collectors.rdma.pcie import parse_pcie_speed, parse_pcie_width
from tests.support.sysfs import write_files
from tests.support.watch import Watch, reading


async def test_one_reading_describes_the_host_and_its_ports(host, watch):
    write_files(host.root, {"module/mlx5_core/version": "24.10-1.1.4"})
    write_files(host.port("mlx5_1") / "pkeys", {"1": "0x8001", "2": "0x0000", "3": "0x8000"})
    host.set_counters("mlx5_1", np_cnp_sent=7)
    rig = watch(host.root)
    port = (await rig.ports())["mlx5_1/1"]
    (reading,) = rig.last.readings
    assert (reading.device, reading.kind, reading.source) == ("gpu-003", "host", "rdma")
    assert (reading.fabric, reading.boot_id, reading.interval) == ("pod-a", "7f3c", 10)
    assert reading.time == rig.now
    assert rig.last.targets == {"mlx5_0": True, "mlx5_1": True}
    assert (port.link_layer, port.state, port.guid) == ("infiniband", "up", "0xa088c20300020001")
    assert (port.values["cnp_sent"], port.values["pcie_transfers_per_second"]) == (7, 32e9)
    assert port.info == {
        "model": "MT_0000000838",
        "firmware": "28.39.1002",
        "driver": "mlx5_core",
        "driver_version": "24.10-1.1.4",
        "pci_address": "0000:02:00.0",
        "lid": "2",
        "pkeys": "0x8001,0xffff",
    }


async def test_a_driver_that_came_with_the_kernel_has_its_version(host, watch):
    (host.root / "module/mlx5_core").mkdir(parents=True)
    assert (await watch(host.root).ports())["mlx5_0/1"].info["driver_version"] == "6.12.0"


@pytest.mark.parametrize(
    ("rate", "speed", "width"),
    [
        ("2.5 Gb/sec (1X)", 2.5e9, 1),
        ("200 Gb/sec (2X NDR)", 200e9, 2),
        ("800 Gb/sec (4X XDR)", 800e9, 4),
        ("120 Gb/sec (12X QDR)", 120e9, 12),
        ("0 Gb/sec", None, None),
    ],
)
async def test_data_counters_are_times_four_whatever_the_width(host, watch, rate, speed, width):
    host.set_state("mlx5_0", "up", rate=rate)
    host.set_counters("mlx5_0", port_xmit_data=1000)
    port = (await watch(host.root).ports())["mlx5_0/1"]
    assert (port.values["tx_bytes"], port.speed_bps, port.width) == (4000, speed, width)


async def test_a_down_port_has_no_speed_and_disabled_is_not_taken_for_intent(host, watch):
    rig = watch(host.root)
    seen = []
    for state in ("init", "down", "disabled"):
        host.set_state("mlx5_0", state)
        port = (await rig.ports())["mlx5_0/1"]
        seen.append((port.state, port.speed_bps))
    assert seen == [("init", 400e9), ("down", None), ("down", None)]


async def test_a_roce_port_is_admin_down_only_when_its_interface_is(host, watch):
    host.add_device("roce0", "Ethernet", netdev="ens1")
    host.set_state("roce0", "disabled")
    rig = watch(host.root)
    assert (await rig.ports())["roce0/1"].state == "down"
    write_files(host.root / "class/net/ens1", {"flags": "0x1002"})
    assert (await rig.ports())["roce0/1"].state == "admin_down"


async def test_roce_settings_and_identity(host, watch):
    host.add_device("roce0", "Ethernet", netdev="ens1")
    write_files(host.device("roce0") / "device/net/r0", {"phys_port_name": "pf0vf0"})
    write_files(
        host.root / "class/net/ens1/ecn",
        {f"roce_np/enable/{n}": int(n in (3, 4)) for n in range(8)}
        | {f"roce_rp/enable/{n}": int(n in (3, 5)) for n in range(8)}
        | {"roce_rp/rpg_ai_rate": 5, "roce_np/cnp_dscp": 48},
    )
    port = (await watch(host.root).ports())["roce0/1"]
    assert (port.aliases, port.mac) == (("ens1",), "a0:88:c2:00:00:03")
    assert (port.info["netdev"], port.info["mtu"]) == ("ens1", "9000")
    assert port.info["ecn_priorities"] == "3"
    assert port.info["dcqcn"] == "cnp_dscp=48,rpg_ai_rate=5"
    assert "pkeys" not in port.info


async def test_a_bond_is_the_netdev_but_lends_no_mac(host, watch):
    host.add_device("mlx5_bond_0", "Ethernet", netdev="ens1")
    write_files(host.port("mlx5_bond_0"), {"gid_attrs/ndevs/0": "bond0"})
    write_files(host.root / "class/net/bond0", {"address": "a0:88:c2:00:00:03", "bonding/mode": 4})
    port = (await watch(host.root).ports())["mlx5_bond_0/1"]
    assert (port.aliases, port.mac) == (("bond0",), None)


async def test_ports_are_enumerated_and_never_assumed_to_be_port_1(host, watch):
    host.add_device("planes", "Ethernet", ports=(3, 6, 9, 12))
    ports = await watch(host.root, exclude="mlx5_*").ports()
    assert list(ports) == ["planes/3", "planes/6", "planes/9", "planes/12"]
    assert {port.guid for port in ports.values()} == {None}  # the node's would make them one port


async def test_counters_of_a_device_with_one_port_belong_to_that_port(host, watch):
    shutil.rmtree(host.port("mlx5_0") / "hw_counters")
    write_files(host.device("mlx5_0") / "hw_counters", {"cnpSent": 4})
    assert (await watch(host.root).ports())["mlx5_0/1"].values["cnp_sent"] == 4


async def test_a_degraded_pcie_link_shows_at_once_and_an_unknown_one_is_absent(host, watch):
    rig = watch(host.root)
    await rig.ports()
    write_files(host.device("mlx5_0") / "device", {"current_link_width": 8})
    write_files(
        host.device("mlx5_1") / "device", {"current_link_width": 0, "current_link_speed": "Unknown"}
    )
    narrow, unknown = (port.values for port in (await rig.ports()).values())
    assert (narrow["pcie_lanes"], narrow["pcie_max_lanes"]) == (8, 16)
    assert not {"pcie_lanes", "pcie_transfers_per_second"} & unknown.keys()


def test_a_number_too_long_to_be_a_pcie_links_is_unknown():
    assert parse_pcie_speed(b"9" * 400 + b" GT/s PCIe") is parse_pcie_width(b"9" * 5000) is None


async def test_facts_are_repeated_and_read_again_on_a_timer_or_a_change_of_state(host, watch):
    rig = watch(host.root)
    await rig.ports()
    await rig.ports()
    write_files(host.port("mlx5_0"), {"lid": "0x20"})
    assert (await rig.ports())["mlx5_0/1"].info["lid"] == "1"
    assert (await rig.ports(after=300))["mlx5_0/1"].info["lid"] == "32"
    write_files(host.port("mlx5_0"), {"lid": "0x0"})
    host.set_state("mlx5_0", "init")
    await rig.ports()
    assert "lid" not in (await rig.ports())["mlx5_0/1"].info


async def test_distance_to_the_nearest_gpu(host, watch):
    gpu = {"vendor": "0x10de", "class": "0x030200", "numa_node": 0}
    host.add_pci("pci0000:16/0000:16:01.0/0000:17:00.0/0000:18:00.0/0000:19:00.0", gpu)
    host.add_pci("pci0000:80/0000:80:01.0/0000:82:00.0", gpu | {"vendor": "0x1a03"})  # the BMC
    places = {
        "switch": "pci0000:16/0000:16:01.0/0000:17:00.0/0000:18:01.0/0000:1a:00.0",
        "root": "pci0000:16/0000:16:02.0/0000:20:00.0",
        "numa": "pci0000:30/0000:30:01.0/0000:31:00.0",
        "remote": "pci0000:80/0000:80:01.0/0000:81:00.0",
        "guest": "pci0000:00/0000:00:1f.0",
    }
    for name, place in places.items():
        host.add_device(name, pci=place)
    write_files(host.device("remote") / "device", {"numa_node": 1})
    ports = await watch(host.root).ports()
    distances = [ports[f"{name}/1"].info.get("gpu_distance") for name in places]
    assert distances == ["switch", "root", "numa", "remote", None]


@pytest.fixture
def datagrams(monkeypatch):
    seen = SimpleNamespace(asked=[], notes=[Note("info", "one port refused")])

    async def read(ports):
        seen.asked += ports
        return [PortReading(name="mlx5_0/1", values={"xmit_wait_ticks": 2**40})]

    async def close():
        pass

    seen.read, seen.close = read, close
    monkeypatch.setattr(own_ports, "OwnPorts", lambda context: seen)
    return seen


async def test_wide_counters_are_a_second_reading_that_outranks_sysfs(
    host, watch, datagrams, monkeypatch
):
    host.add_device("roce0", "Ethernet")
    host.add_device("vf0", virtual_of="mlx5_0")
    host.set_counters("mlx5_0", port_xmit_wait=2**32 - 1)
    await watch(host.root).ports()
    monkeypatch.setattr(collector, "LIVE_ROOT", host.root)
    await watch(host.root, extended_counters=False).ports()
    assert datagrams.asked == []  # neither for a copy of sysfs, nor when turned off

    rig = watch(host.root)
    await rig.ports()
    assert datagrams.asked == [("mlx5_0", 1), ("mlx5_1", 1)]
    assert [(each.source, each.rank) for each in rig.last.readings] == [
        ("rdma", 0),
        ("rdma-mad", 1),
    ]
    assert rig.last.notes == datagrams.notes


async def test_doctor_says_when_another_root_costs_the_wide_counters(
    host, watch, datagrams, monkeypatch
):
    skipped = "64-bit InfiniBand counters are not read"
    assert f"{skipped}, since {host.root}" in await watch(host.root).examined()
    assert skipped not in await watch(host.root, extended_counters=False).examined()
    monkeypatch.setattr(collector, "LIVE_ROOT", host.root)
    assert skipped not in await watch(host.root).examined()


async def test_doctor_hears_of_finds_and_blind_spots(host, watch):
    host.add_device("roce0", "Ethernet", netdev="ens1")
    host.add_device("storage0")
    host.set_state("mlx5_1", "init")
    said = await watch(host.root, exclude=["storage*"]).examined()
    assert "RDMA ports: 3, of which 2 up" in said
    assert "storage0 is not read: it is excluded" in said
    assert "mlx5_1/1: the link is up, but no subnet manager" in said
    assert "roce0/1: ECN and DCQCN settings are not in sysfs" in said


async def test_mlx5_queue_counters_wrap_at_32_bits_alone_and_in_a_sum(host, watch):
    rig, hub, totals = watch(host.root), Watch(), []
    for time, count in ((0, 2**32 - 5), (10, 2)):
        wrapping = {"out_of_sequence": count, "packet_seq_err": count}
        host.set_counters("mlx5_0", **wrapping, implied_nak_seq_err=9000, np_cnp_sent=2**40)
        port = (await rig.ports())["mlx5_0/1"]
        hub.feed(reading(time, port))
        totals.append([hub.total(s, name=port.name) for s in ("out_of_sequence", "sequence_naks")])
    assert [after - before for before, after in zip(*totals, strict=True)] == [7, 7]
    assert port.values["cnp_sent"] == 2**40


async def test_a_guests_function_that_is_down_on_a_good_cable_blames_no_cable(host, watch):
    rig, hub = watch(host.root), Watch()
    for step in range(12):
        ports = await rig.ports()
        hub.feed(reading(10 * step, *ports.values()))
        write_files(host.port("mlx5_0"), {"state": "1: DOWN", "phys_state": "5: LinkUp"})
    assert "subnet manager" in hub.alert.action and "replace" not in hub.alert.action


async def test_doctor_says_which_of_the_sites_counters_were_found(host, watch):
    write_files(host.port("mlx5_0") / "hw_counters", {"acme_gave_up": "7"})
    rig = watch(host.root, counters={"acme_gave_up": "retries_exceeded", "typo": "rnr_naks"})
    said = await rig.examined()
    assert "acme_gave_up is read as retries_exceeded" in said
    assert "No port has the counter typo" in said


async def test_a_sites_counter_takes_over_and_no_change_of_mapping_is_a_jump(host, watch):
    hub, counts, now = Watch(), {"a": 5000, "b": 90_000}, watch(host.root).now
    for mapping in ({}, {"a": "symbol_errors"}, {"b": "symbol_errors"}, {}):
        rig = watch(host.root, counters=mapping)
        rig.now = now
        for turn in range(12):
            counts = {name: count + 3 * (turn == 10) for name, count in counts.items()}
            write_files(host.port("mlx5_0") / "hw_counters", {k: str(v) for k, v in counts.items()})
            await rig.ports()
            hub.feed(*(replace(each, fabric="default") for each in rig.last.readings))
        now = rig.now
    assert hub.total("symbol_errors", "gpu-003", "mlx5_0/1") == 6
    assert not [alert for alert in hub.alerts if alert.kind == "monitoring_gap"]
