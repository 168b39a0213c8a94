"""Sysfs trees for tests: a made-up host that a test can change, and the public captures."""

import os
import shutil
import tarfile
from pathlib import Path

from tests.support.needs import need_shared

PORT_COUNTERS = """port_rcv_data port_xmit_data port_rcv_packets port_xmit_packets port_xmit_wait
link_downed link_error_recovery symbol_error port_rcv_errors port_xmit_discards VL15_dropped"""
HW_COUNTERS = """np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled rp_cnp_ignored out_of_buffer
out_of_sequence packet_seq_err implied_nak_seq_err local_ack_timeout_err lifespan"""
STATES = {
    "up": ("4: ACTIVE", "5: LinkUp"),
    "init": ("2: INIT", "5: LinkUp"),
    "down": ("1: DOWN", "2: Polling"),
    "disabled": ("1: DOWN", "3: Disabled"),
}


def unpack_capture(name, folder):
    """Unpack a public capture, such as `gpud-h100-8rail`, and return its sysfs root."""
    root = Path(folder) / name
    with tarfile.open(need_shared(f"corpus/sysfs/{name}.tar.gz")) as archive:
        archive.extractall(root, filter="data")
    return root


def write_files(folder, files):
    """Each file changes at once, so a daemon that is running never reads half of one."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}")
        draft.write_text(f"{text}\n")
        draft.replace(path)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


class FakeSysfs:
    """A host with `rails` adapters, `mlx5_0` and up, laid out as the kernel lays them out.

    host = FakeSysfs(tmp_path / "sys", rails=8)
    host.set_counters("mlx5_2", link_downed=3)
    host.set_state("mlx5_2", "down")
    """

    def __init__(self, root, rails=8, link_layer="InfiniBand"):
        self.root = Path(root)
        self._added = 0
        (self.root / "class/infiniband").mkdir(parents=True)
        for rail in range(rails):
            self.add_device(f"mlx5_{rail}", link_layer=link_layer)

    def device(self, name):
        return (self.root / "class/infiniband" / name).resolve()

    def port(self, name, port=1):
        return self.device(name) / f"ports/{port}"

    def add_pci(self, path, files):
        """`path` is the function's place under devices/, bridges included."""
        function = self.root / "devices" / path
        write_files(function, files)
        if not (listed := self.root / "bus/pci/devices" / function.name).is_symlink():
            link(listed, function)
        return function

    def add_device(
        self, name, link_layer="InfiniBand", ports=(1,), pci=None, netdev=None, virtual_of=None
    ):
        self._added += 1
        serial, bus = self._added, f"{self._added:02x}"
        function = self.add_pci(
            pci or f"pci0000:00/0000:00:{bus}.0/0000:{bus}:00.0",
            {"vendor": "0x15b3", "device": "0x1021", "class": "0x020700", "numa_node": 0}
            | {"current_link_speed": "32.0 GT/s PCIe", "max_link_speed": "32.0 GT/s PCIe"}
            | {"current_link_width": 16, "max_link_width": 16},
        )
        if not (function / "driver").is_symlink():
            link(function / "driver", self.root / "bus/pci/drivers/mlx5_core")
        if virtual_of:
            link(function / "physfn", (self.device(virtual_of) / "device").resolve())
        device = function / "infiniband" / name
        guid = f"a088:c203:{serial:04x}"
        identity = {"fw_ver": "28.39.1002", "board_id": "MT_0000000838", "hca_type": "MT4129"}
        write_files(device, identity | {"node_guid": f"{guid}:0000"})
        link(device / "device", function)
        link(device / "subsystem", self.root / "class/infiniband")
        for port in ports:
            write_files(
                device / f"ports/{port}",
                {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": link_layer}
                | {"rate": "400 Gb/sec (4X NDR)", "lid": hex(serial), "pkeys/0": "0xffff"}
                | {"gids/0": f"fe80:0000:0000:0000:{guid}:{port:04x}"}
                | {f"counters/{counter}": 0 for counter in PORT_COUNTERS.split()}
                | {f"hw_counters/{counter}": 0 for counter in HW_COUNTERS.split()},
            )
        if netdev:
            self.add_netdev(netdev, function, address=f"a0:88:c2:00:00:{bus}")
        link(self.root / "class/infiniband" / name, device)
        return function

    def add_netdev(self, name, function, **files):
        netdev = function / "net" / name
        write_files(netdev, {"flags": "0x1003", "mtu": 9000, "dev_port": 0} | files)
        link(netdev / "device", function)
        link(self.root / "class/net" / name, netdev)

    def add_bond(self, name, *members):
        bond = self.root / "class/net" / name
        write_files(bond, {"bonding/slaves": " ".join(members), "flags": "0x1403", "mtu": 9000})
        for member in members:
            link((bond.parent / member).resolve() / "master", bond)

    def remove_netdev(self, name):
        netdev = (self.root / "class/net" / name).resolve()
        (self.root / "class/net" / name).unlink()
        shutil.rmtree(netdev)

    def remove_device(self, name):
        device = self.device(name)
        (self.root / "class/infiniband" / name).unlink()
        shutil.rmtree(device)
        if not any(device.parent.iterdir()):
            device.parent.rmdir()

    def set_counters(self, name, port=1, **counts):
        """By their names in sysfs: data counters are in words of 4 bytes."""
        folder = self.port(name, port)
        for counter, count in counts.items():
            standard = (folder / "counters" / counter).exists()
            write_files(folder / ("counters" if standard else "hw_counters"), {counter: count})

    def set_state(self, name, state, port=1, rate=None):
        """`state` is up, init, down or disabled; `rate` is text such as `200 Gb/sec (2X NDR)`."""
        files = dict(zip(("state", "phys_state"), STATES[state], strict=True))
        write_files(self.port(name, port), files | ({"rate": rate} if rate else {}))
