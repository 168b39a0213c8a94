"""The collector runs stand-ins for the tools, which print what each test gives them."""

import os

import pytest

from fabricmon.util import tools
from fabricmon_collectors.ethtool.links import ETHERNET, INFINIBAND, Netdev
from fabricmon_collectors.optics import OpticsCollector
from fabricmon_collectors.optics.cages import Cage, find_cages, rdma_ports
from tests.collectors.host.rig import Rig
from tests.support.needs import need_tool
from tests.support.optics import mlxlink_failure, mlxlink_json, module_text
from tests.support.sysfs import FakeSysfs, link, write_files

HANG = "/bin/sleep 60"


def prints(text):
    return f"/bin/cat <<'END'\n{text}\nEND"


def fails(message):
    return f"echo '{message}' >&2; exit 1"


def when(argument, then, otherwise):
    return f'case "$*" in\n*{argument}*)\n{then}\n;;\n*)\n{otherwise}\n;;\nesac'


class Host:
    def __init__(self, folder):
        self.folder, self.rigs = folder, []
        self.sysfs = FakeSysfs(folder / "sys", rails=0)
        (folder / "bin").mkdir()
        (folder / "calls").touch()

    def install(self, name, script):
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\necho \"{name} $*\" >> '{self.folder}/calls'\n{script}\n")
        path.chmod(0o755)

    def calls(self):
        made = (self.folder / "calls").read_text().splitlines()
        (self.folder / "calls").write_text("")
        return made

    def rig(self, **settings):
        self.rigs.append(Rig(OpticsCollector, self.sysfs.root, self.folder / "proc", **settings))
        return self.rigs[-1]


@pytest.fixture
async def host(tmp_path, monkeypatch):
    made = Host(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(tools, "_ADMIN_PATH", str(tmp_path / "bin"))
    yield made
    for rig in made.rigs:
        await rig.collector.close()


def ports(collection):
    return {port.name: port for reading in collection.readings for port in reading.ports}


def notes(collection):
    return "\n".join(f"{note.message} {note.fix}" for note in collection.notes)


@pytest.mark.parametrize("tool", ["mlxlink", "mstlink"])
async def test_mlxlink_is_preferred_and_only_asked_to_show(host, tool):
    host.sysfs.add_device("mlx5_0", "Ethernet", netdev="rail0")
    host.install(tool, prints(mlxlink_json(histogram=[("[0]", "9")])))
    host.install("ethtool", fails("not expected"))
    rig = host.rig()
    [reading] = (await rig.collector.collect()).readings
    assert (reading.source, reading.device, reading.fabric) == ("optics", "gpu-003", "pod-a")
    assert (reading.time, reading.interval, reading.rank) == (rig.now, 300, -1)
    [port] = reading.ports
    assert (port.name, port.state, port.values["fec_codewords"]) == ("mlx5_0/1", None, {"0": 9})
    assert host.calls() == [
        f"{tool} -d mlx5_0 --show_module --show_counters --json --rx_fec_histogram --show_histogram"
    ]


async def test_without_mlxlink_ethtool_reads_the_ports_interface(host):
    host.sysfs.add_device("mlx5_0", "Ethernet", netdev="rail0")
    host.sysfs.add_device("mlx5_1")
    host.install("ethtool", prints(module_text("cmis-dr4")))
    rig = host.rig()
    [(name, port)] = ports(await rig.collector.collect()).items()
    assert (name, port.values["optic_rx_dbm"]["3"]) == ("mlx5_0/1", -40)
    assert host.calls() == ["ethtool -m rail0"]
    examined = await rig.examined()
    assert "1 optical, 0 copper; ports: 2" in examined
    assert "mlxlink is not installed" in examined and "not seen on mlx5_1/1" in examined


async def test_ethtool_stands_in_when_mlxlink_fails(host):
    host.sysfs.add_device("mlx5_0", "Ethernet", netdev="rail0")
    host.install("mlxlink", fails("\x1b[31m-E- Failed to open device\x1b[0m"))
    host.install("ethtool", prints(module_text("sfp-sr")))
    collection = await host.rig().collector.collect()
    assert ports(collection)["mlx5_0/1"].info["module_serial"] == "S0001"
    assert "mlxlink failed: -E- Failed to open device; ethtool is used" in notes(collection)


async def test_a_refused_histogram_is_not_asked_for_again_until_the_link_changes(host):
    host.sysfs.add_device("mlx5_0")
    refusal = prints(mlxlink_failure("FEC Histogram is valid with active link operation only"))
    host.install("mlxlink", when("histogram", refusal, prints(mlxlink_json({"State": "Polling"}))))
    collector = host.rig().collector

    async def asked():
        assert ports(await collector.collect())
        return ["histogram" in call for call in host.calls()]

    assert [await asked(), await asked()] == [[True, False], [False]]
    host.install("mlxlink", prints(mlxlink_json()))
    assert [await asked(), await asked()] == [[False], [True]]


@pytest.mark.slow
async def test_a_hung_tool_is_killed_and_costs_only_its_own_port(host):
    for name in ("mlx5_0", "mlx5_1", "mlx5_2"):
        host.sysfs.add_device(name)
    hang = f"echo $$ > '{host.folder}/pid'; exec {HANG}"
    host.install("mlxlink", when("mlx5_0", hang, prints(mlxlink_json())))
    collector = host.rig(timeout=2).collector
    collection = await collector.collect()
    assert collection.targets == {"mlx5_0/1": False, "mlx5_1/1": True, "mlx5_2/1": True}
    assert "mlx5_0/1: no module data: mlxlink did not finish in 2 s" in notes(collection)
    with pytest.raises(ProcessLookupError):
        os.kill(int((host.folder / "pid").read_text()), 0)
    host.install("mlxlink", prints(mlxlink_json()))
    assert (await collector.collect()).targets["mlx5_0/1"] is True


@pytest.mark.slow
async def test_ports_that_the_deadline_cut_off_go_first_next_time(host):
    for name in ("mlx5_0", "mlx5_1", "mlx5_2"):
        host.sysfs.add_device(name)
    host.install("mlxlink", when("mlx5_2", prints(mlxlink_json()), HANG))
    collector = host.rig(deadline=2).collector
    first, second = await collector.collect(), await collector.collect()
    assert (ports(first), first.errors) == ({}, 3)
    assert list(ports(second)) == ["mlx5_2/1"]


async def test_excluded_virtual_and_extra_planes_get_no_tool_run(host):
    host.sysfs.add_device("mlx5_0", ports=(1, 2, 3))
    host.sysfs.add_device("mlx5_1")
    host.sysfs.add_device("mlx5_2", virtual_of="mlx5_0")
    host.sysfs.add_device("mlx5_3", netdev="mgmt0")
    host.install("mlxlink", prints(mlxlink_json()))
    collection = await host.rig(exclude=["mlx5_1", "mgmt*"]).collector.collect()
    assert (list(ports(collection)), len(host.calls())) == (["mlx5_0/1"], 1)


async def test_a_renamed_adapter_is_asked_by_its_pci_address(host):
    host.sysfs.add_device("rocep1s0")
    host.install("mlxlink", prints(mlxlink_json()))
    assert list(ports(await host.rig().collector.collect())) == ["rocep1s0/1"]
    assert host.calls()[0].startswith("mlxlink -d 0000:01:00.0 ")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (fails("netlink error: Operation not permitted"), "CAP_NET_ADMIN"),
        (prints("\tIdentifier : 0x18 (reserved or unknown)"), "newer ethtool"),
        (fails("netlink error: Input/output error"), ""),
    ],
    ids=["no permission", "old ethtool", "empty cage"],
)
async def test_what_ethtool_cannot_read_is_explained(host, script, expected):
    host.sysfs.add_device("mlx5_0", "Ethernet", netdev="rail0")
    host.install("ethtool", script)
    collection = await host.rig().collector.collect()
    assert (collection.readings, collection.errors) == ([], bool(expected))
    assert expected in notes(collection)


async def test_the_real_ethtool_on_an_interface_with_no_cage_is_no_failure(tmp_path):
    need_tool("ethtool")
    rig = Rig(OpticsCollector, tmp_path, tmp_path, interfaces="lo")
    collection = await rig.collector.collect()
    assert collection.readings == []
    assert collection.errors == 0 or "CAP_NET_ADMIN" in notes(collection)
    assert "ports: 1" in await rig.examined()
    await rig.collector.close()


async def test_a_bonds_members_have_the_cages_under_their_own_names(host):
    host.sysfs.add_device("mlx5_bond_0", link_layer="Ethernet", netdev="ens1f0")
    write_files(host.sysfs.port("mlx5_bond_0"), {"gid_attrs/ndevs/0": "bond0"})
    mac = "a0:88:c2:00:00:01"
    write_files(host.sysfs.root / "class/net/bond0", {"address": mac})
    other = host.sysfs.add_pci("pci0000:00/0000:09:00.0", {"vendor": "0x14e4"})
    link(host.sysfs.root / "class/net/ens9/device", other)
    links = [
        Netdev(index, name, ETHERNET, "up", "", mac, "", None, bond, None, {}, {})
        for index, name, bond in ((1, "bond0", None), (2, "ens1f0", 1), (3, "ens9", 1))
    ]
    scan = await host.rig().collector.finder.scan()
    adapters = [rdma_ports(adapter) for adapter in scan.adapters.values()]
    assert find_cages(links, adapters, host.sysfs.root, None, ()) == [
        Cage("ens1f0", "ens1f0", "0000:01:00.0", link_up=True),
        Cage("ens9", "ens9", "", link_up=True),
    ]


@pytest.mark.parametrize("listed", [True, False], ids=["in this namespace", "in another"])
async def test_ethtool_is_not_run_on_ipoib_and_doctor_gives_the_cure(host, monkeypatch, listed):
    host.sysfs.add_device("mlx5_0", netdev="ib0")
    ipoib = Netdev(7, "ib0", INFINIBAND, "up", "", "a0:88:c2:00:00:01", "", None, None, 0, {}, {})
    monkeypatch.setattr(
        "fabricmon_collectors.optics.collector.list_links", lambda: [ipoib] * listed
    )
    host.install("ethtool", fails("netlink error: Operation not permitted"))
    examined = await host.rig().examined()
    assert host.calls() == []
    assert "not seen on mlx5_0/1" in examined and "mlxlink.conf" in examined
    assert "CAP_NET_ADMIN" not in examined


async def test_mlxlink_without_its_rights_is_not_run_and_is_no_failure(host, monkeypatch):
    host.sysfs.add_device("mlx5_0")
    write_files(host.sysfs.device("mlx5_0") / "device", {"config": ""})
    host.install("mstlink", fails("-E- Failed to open device"))
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    rig = host.rig()
    examined = await rig.examined()
    assert (host.calls(), rig.last.errors, rig.last.targets) == ([], 0, {})
    assert "mlxlink may not reach the adapter" in examined and "agent.mlxlink" in examined


async def test_a_qsfp112_module_is_not_called_qsfp_plus(host):
    host.sysfs.add_device("mlx5_0", "Ethernet", netdev="rail0")
    name = "0x1e (QSFP+ or later with Common Management Interface Specification (CMIS))"
    _, _, rest = module_text("cmis-dr4").partition("\n")
    host.install("ethtool", prints(f"\tIdentifier : {name}\n{rest}"))
    [port] = ports(await host.rig().collector.collect()).values()
    assert (port.info["module_type"], len(port.values["optic_rx_dbm"])) == ("QSFP_CMIS", 4)
