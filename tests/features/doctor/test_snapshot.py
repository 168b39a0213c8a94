import json

import pytest

from tests.support.commands import fabricmon, write_config
from tests.support.netns import VethPair
from tests.support.sysfs import FakeSysfs, unpack_capture, write_files

# For each public capture: how many ports it has, and a value that its source lists.
CAPTURES = {
    "gpud-h100-8rail": (9, "mlx5_0/1", "tx_bytes", 921770677727356),
    "procfs-mixed": (4, "mlx4_0/2", "xmit_wait_ticks", 3846),
    "node-exporter-mixed": (3, "mlx4_0/1", "tx_bytes", 3733440 * 4),
    "hwloc-qib-symlinked": (1, "qib0/1", "rx_packets", 4294967295),
    "rdma-exporter-efa": (1, "rdmap0s0/1", "rx_bytes", 123),
    "rdma-exporter-symlink": (2, "mlx5_0/1", "tx_bytes", 492),
    "rdma-exporter-vf": (2, "mlx5_4/1", "none", None),
    "rdma-exporter-guest-vf": (1, "mlx5_0/1", "none", None),
}


def ports_of(result):
    assert result.returncode == 0, result.stderr
    (reading,) = map(json.loads, result.stdout.splitlines())
    return {port["name"]: port for port in reading["ports"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPTURES)
def test_each_capture_through_the_commands(tmp_path, name):
    count, port, signal, value = CAPTURES[name]
    root = ("--sysfs-root", unpack_capture(name, tmp_path))
    ports = ports_of(fabricmon("snapshot", *root, "--format", "jsonl"))
    assert (len(ports), ports[port].get("values", {}).get(signal)) == (count, value)
    table = fabricmon("snapshot", *root).stdout
    assert all(port in table for port in ports)

    starter = tmp_path / "starter.yaml"
    doctor = fabricmon("doctor", *root, "--data-dir", tmp_path, "--write-config", starter)
    assert (doctor.returncode, f"RDMA ports: {count}," in doctor.stdout) == (0, True)
    again = ports_of(fabricmon("snapshot", "--config", starter, "--format", "jsonl"))
    assert again == ports


@pytest.mark.slow
def test_a_snapshot_is_a_recording(tmp_path):
    host, recording = FakeSysfs(tmp_path / "sys", rails=2), tmp_path / "taken.jsonl"
    with recording.open("w") as file:
        for downs in (0, 3, 3):
            host.set_counters("mlx5_1", link_downed=downs)
            file.write(fabricmon("snapshot", "--sysfs-root", host.root, "--format", "jsonl").stdout)
    (alert,) = json.loads(fabricmon("replay", recording, "--format", "json").stdout)["alerts"]
    assert (alert["kind"], alert["culprit"]["port"]) == ("link_flap", "mlx5_1/1")


@pytest.mark.slow
def test_a_port_holds_its_interface_s_values_unless_rdma_excludes_its_device(tmp_path):
    host = FakeSysfs(tmp_path / "sys", rails=0)
    with VethPair() as pair:
        pair.add_pair("veth1", "far1")
        for n in (0, 1):
            host.add_device(f"mlx5_{n}", "Ethernet", netdev=f"veth{n}")
            address = pair.run("cat", f"/sys/class/net/veth{n}/address").strip()
            write_files(host.root / f"class/net/veth{n}", {"address": address})
        pair.flap(2)
        collectors = {"rdma": {"exclude": "mlx5_1"}, "ethtool": {"lldp": False}, "optics": {}}
        config = write_config(tmp_path, sysfs_root="sys", collectors=collectors)
        snapshot = fabricmon(
            "snapshot", "--config", config, "--format=jsonl", prefix=pair.command()
        )
        doctor = fabricmon("doctor", "--config", config, prefix=pair.command())
        downs = int(pair.run("cat", "/sys/class/net/veth0/carrier_down_count"))
    ((name, port),) = ports_of(snapshot).items()
    assert (name, port["aliases"], port["info"]["firmware"]) == (
        "mlx5_0/1",
        ["veth0"],
        "28.39.1002",
    )
    assert (port["values"]["cnp_sent"], port["values"]["link_downs"]) == (0, downs)
    assert json.loads(snapshot.stdout)["source"] == "ethtool+rdma"
    assert "copper; ports: 1\n" in doctor.stdout


def test_with_no_rdma_device_it_says_so_once_and_shows_the_physical_ports(tmp_path):
    with VethPair() as pair:
        address = pair.run("cat", "/sys/class/net/veth0/address").strip()
        write_files(tmp_path / "sys/class/net/veth0", {"address": address, "device/vendor": "0x1"})
        collectors = {"rdma": {}, "ethtool": {"lldp": False}, "optics": {}}
        config = write_config(tmp_path, sysfs_root="sys", collectors=collectors)
        result = fabricmon("snapshot", "--config", config, prefix=pair.command())
    assert result.stdout.startswith("1 port on 1 device: none looks wrong.")
    assert "veth0" in result.stdout
    assert result.stderr.count("No RDMA device") == result.stderr.count("fabricmon demo") == 1


@pytest.mark.slow
@pytest.mark.parametrize("command", ["snapshot", "doctor"])
def test_a_root_that_is_not_there_is_unusable_input(tmp_path, command):
    result = fabricmon(command, "--sysfs-root", tmp_path / "nowhere")
    assert (result.returncode, result.stdout) == (2, "")
    assert "nowhere is not a folder" in result.stderr
