"""The slowest PCIe link on the way from a NIC to the CPU."""

import pytest

from tests.support.sysfs import FakeSysfs, write_files
from tests.support.watch import Watch


@pytest.fixture
def host(tmp_path):
    return FakeSysfs(tmp_path / "sys", rails=0)


def set_link(folder, rate=32, lanes=16, which=("current", "max")):
    for each in which:
        files = {f"{each}_link_speed": f"{rate}.0 GT/s PCIe", f"{each}_link_width": lanes}
        write_files(folder, files)


def add_nic(host, n=1):
    """Add a NIC behind a PCIe switch. Return it, the switch's upstream port and the root port."""
    path = f"pci0000:{n}0/0000:{n}0:01.0/0000:{n}1:00.0/0000:{n}2:00.0/0000:{n}3:00.0"
    nic = host.add_device(f"mlx5_{n}", pci=path)
    for bridge in nic.parents[:3]:
        set_link(bridge)
    return nic, nic.parents[1], nic.parents[2]


async def slowest(rig):
    port = (await rig.ports())["mlx5_1/1"]
    rate = port.values["pcie_transfers_per_second"] / 1e9
    return rate, port.values["pcie_lanes"], port.info.get("pcie_bridge")


@pytest.mark.parametrize(
    ("rate", "lanes", "expected"),
    [
        (32, 4, (32, 4, "0000:11:00.0")),
        (8, 16, (8, 16, "0000:11:00.0")),
        (64, 8, (32, 16, None)),  # narrower, but as fast
        (32, 0, (32, 16, None)),  # it reports no link
    ],
)
async def test_a_bridge_counts_when_it_is_slower_than_the_nic(host, watch, rate, lanes, expected):
    _, *uplink = add_nic(host)
    rig = watch(host.root)
    assert await slowest(rig) == (32, 16, None)
    for end in uplink:
        set_link(end, rate, lanes, ["current"])
    assert await slowest(rig) == expected


@pytest.mark.parametrize(
    ("vendor", "rate", "lanes"), [("0x1b36", 16, 16), ("0x104c", 2, 1)], ids=["q35", "xio3130"]
)
async def test_a_guests_made_up_bridges_are_ignored(host, watch, vendor, rate, lanes):
    _, *uplink = add_nic(host)
    for end in uplink:
        set_link(end, rate, lanes)
        write_files(end, {"vendor": vendor})
    assert await slowest(watch(host.root)) == (32, 16, None)


async def test_beside_a_gpu_a_slower_way_to_the_cpu_counts_only_if_it_is_degraded(host, watch):
    nic, upstream, root_port = add_nic(host)
    for folder in (nic, nic.parent):
        set_link(folder, rate=64)
    set_link(upstream, rate=64, which=["max"])
    assert await slowest(watch(host.root)) == (32, 16, upstream.name)
    gpu = upstream.relative_to(host.root / "devices") / "0000:12:01.0/0000:14:00.0"
    host.add_pci(gpu, {"vendor": "0x10de", "class": "0x030200"})
    rig = watch(host.root)
    assert await slowest(rig) == (64, 16, None)
    for end in (upstream, root_port):
        set_link(end, lanes=8, which=["current"])
    assert await slowest(rig) == (32, 8, upstream.name)


async def test_the_alert_names_the_bridge_and_the_hub_forgets_it_when_mended(host, watch):
    upstream, *_ = [add_nic(host, n)[1] for n in range(1, 5)]
    set_link(upstream, lanes=4, which=["current"])
    rig, hub = watch(host.root), Watch()
    for _ in range(10):
        await rig.ports(after=20)
        rig.last.readings[0].fabric = "default"
        hub.feed(*rig.last.readings)
    assert (hub.alert.kind, hub.alert.culprit.port) == ("link_degraded", "mlx5_1/1")
    assert "bridge 0000:11:00.0 above" in hub.alert.summary
    assert "reseat the NIC" not in hub.alert.action
    set_link(upstream)
    await rig.ports()
    rig.last.readings[0].fabric = "default"
    hub.feed(*rig.last.readings)
    assert "pcie_bridge" not in hub.port("gpu-003", "mlx5_1/1").info
