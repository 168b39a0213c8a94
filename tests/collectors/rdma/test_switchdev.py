"""In switchdev mode, only an uplink is a cable."""

import errno
import shutil
import struct

import pytest

from fabricmon_collectors.host import netlink, ports
from fabricmon_collectors.host.netlink import attribute
from tests.support.sysfs import FakeSysfs, write_files

CARD = "pci0000:00/0000:00:01.0/0000:08:00"


@pytest.fixture
def host(tmp_path):
    return FakeSysfs(tmp_path / "sys", rails=0)


@pytest.fixture
def kernel(host, monkeypatch):
    """Makes the tree this host's own, and answers RDMA netlink with these netdevs by port."""
    netdevs = {}

    def request(protocol, kind, payload, flags):
        assert (protocol, flags) == (20, 0x300)
        index = attribute(1, struct.pack("=I", 7))
        if kind == 0x1401:
            return [attribute(1, bytes(4)) + attribute(2, b"o\0"), index + attribute(2, b"nic\0")]
        assert (kind, payload) == (0x1405, index)
        return [
            index
            + attribute(3, struct.pack("=I", port))
            + (attribute(51, name.encode() + b"\0") if name else b"")
            for port, name in netdevs.items()
        ]

    monkeypatch.setattr(ports, "LIVE_ROOT", host.root)
    monkeypatch.setattr(netlink, "request", request)
    return netdevs


def add_switchdev(host, representors=("pf0vf0", "pf0vf1")):
    function = host.add_device("nic", "Ethernet", ports=range(1, 7), pci=f"{CARD}.0")
    for number in range(1, 7):
        shutil.rmtree(host.port("nic", number) / "gids")
        host.set_state("nic", "up" if number == 6 else "disabled", number)
    host.add_netdev("uplink0", function, phys_port_name="p0", address="a0:88:c2:00:00:01")
    for number, name in enumerate(representors):
        host.add_netdev(f"r{number}", function, phys_port_name=name)
    return function


async def netdevs(rig):
    return {name: port.info.get("netdev") for name, port in (await rig.ports()).items()}


@pytest.mark.parametrize("representors", [(), ("pf0vf0", "pf0sf88"), ("c1pf0", "pf0hpf")])
async def test_from_sysfs_alone_the_last_port_is_the_uplink(host, watch, representors):
    add_switchdev(host, representors)
    write_files(host.device("nic") / "hw_counters", {"np_cnp_sent": 9})
    [port] = (await watch(host.root).ports()).values()
    assert (port.name, port.state, port.aliases) == ("nic/6", "up", ("uplink0",))
    assert (port.mac, port.values["cnp_sent"]) == ("a0:88:c2:00:00:01", 9)
    assert "out_of_buffer" not in port.values  # the port's own counters always read 0


async def test_the_kernel_says_which_port_is_the_uplink(host, watch, kernel):
    add_switchdev(host)
    kernel.update({1: "uplink0", 2: "r0", 3: "r1", 6: ""})
    assert await netdevs(watch(host.root)) == {"nic/1": "uplink0"}


async def test_sysfs_is_used_if_netlink_is_forbidden(host, watch, kernel, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")

    add_switchdev(host)
    monkeypatch.setattr(netlink, "request", refuse)
    assert await netdevs(watch(host.root)) == {"nic/6": "uplink0"}


async def test_the_kernel_is_not_asked_about_another_hosts_tree(host, watch, kernel, monkeypatch):
    add_switchdev(host)
    kernel[1] = "uplink0"
    write_files(host.root / "live/class/infiniband/nic", {"node_guid": "0200:0000:0000:0001"})
    monkeypatch.setattr(ports, "LIVE_ROOT", host.root / "live")
    assert await netdevs(watch(host.root)) == {"nic/6": "uplink0"}


async def test_a_switch_over_two_wires_has_two_uplinks(host, watch, kernel):
    add_switchdev(host)
    host.add_netdev("uplink1", host.add_pci(f"{CARD}.1", {"class": 2}), phys_port_name="p1")
    kernel.update({2: "r0", 3: "uplink0", 6: "uplink1"})
    assert await netdevs(watch(host.root)) == {"nic/3": "uplink0", "nic/6": "uplink1"}


@pytest.mark.parametrize(
    ("other", "netdev"), [(f"{CARD}.1", "bond0"), ("p/0000:09:00.0", "uplink0")]
)
async def test_a_bond_is_the_uplink_only_if_it_is_in_the_card(host, watch, other, netdev):
    add_switchdev(host)
    host.add_netdev("uplink1", host.add_pci(other, {"class": 2}), phys_port_name="p1")
    host.add_bond("bond0", "uplink0", "uplink1")
    assert await netdevs(watch(host.root)) == {"nic/6": netdev}


@pytest.mark.parametrize("name", ["pf0vf0", "pf0vfr0"], ids=["bnxt_en", "older ice"])
async def test_a_representor_is_not_the_netdev_of_a_device_with_one_port(host, watch, name):
    host.add_netdev("r0", host.add_device("nic", "Ethernet", netdev="ens1f0"), phys_port_name=name)
    assert await netdevs(watch(host.root)) == {"nic/1": "ens1f0"}


async def test_a_dual_port_device_keeps_both_ports(host, watch, kernel):
    host.add_device("nic", "Ethernet", ports=(1, 2), netdev="ens1f0")
    kernel.update({1: "ens1f0", 2: "ens1f1"})
    assert await netdevs(watch(host.root)) == {"nic/1": "ens1f0", "nic/2": "ens1f1"}


async def test_a_subfunction_is_virtual(host, watch):
    write_files(host.add_device("nic", "Ethernet", pci=f"{CARD}.0/mlx5_core.sf.2"), {"sfnum": 88})
    assert (await watch(host.root).ports())["nic/1"].info["role"] == "virtual"


async def test_the_kernel_overrules_a_pods_name_but_not_a_bond(host, watch, kernel):
    function = host.add_device("nic", "Ethernet")
    write_files(host.port("nic"), {"gid_attrs/ndevs/0": "bond0"})
    host.add_netdev("eno1", host.add_pci("p/0000:09:00.0", {"class": 2}))
    host.add_bond("bond0", "eno1")
    kernel[1] = ""
    rig = watch(host.root)
    assert await netdevs(rig) == {"nic/1": None}
    host.add_netdev("ens1f0", function)
    write_files(host.root / "class/net/bond0", {"bonding/slaves": "ens1f0"})
    kernel[1] = "ens1f0"
    assert await netdevs(rig) == {"nic/1": "bond0"}
