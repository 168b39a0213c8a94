"""One odd device or file never hides another. Most of these once broke another exporter."""

import asyncio
import errno
import math
import os
import resource
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fabricmon.model.collector import CollectorError
from fabricmon_collectors.rdma import polled_file
from fabricmon_collectors.rdma.polled_file import PolledFiles, read_counts
from tests.support.sysfs import FakeSysfs, write_files


class Opens(list):
    """The paths that were opened. One that ends in `refused` gives EINVAL."""

    refused = ()


@pytest.fixture
def opens(monkeypatch):
    seen, real_open = Opens(), os.open

    def spy(path, *args, **kwargs):
        seen.append(str(path))
        if str(path).endswith(seen.refused):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        return real_open(path, *args, **kwargs)

    monkeypatch.setattr(os, "open", spy)
    return seen


def descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


async def test_no_infiniband_class_is_zero_devices_and_always_the_same_note(tmp_path, watch):
    rig = watch(tmp_path)
    assert await rig.ports() == {}
    (note,) = rig.last.notes
    assert "Ethernet" in note.message and "fabricmon demo" in note.message
    await rig.ports()
    assert (rig.last.notes, rig.last.errors) == ([note], 0)


async def test_a_root_that_cannot_be_listed_is_an_error_not_an_empty_host(tmp_path, watch):
    with pytest.raises(CollectorError, match=r"cannot list .*nowhere"):
        await watch(tmp_path / "nowhere").ports()


async def test_an_excluded_device_is_never_opened(host, watch, opens):
    assert list(await watch(host.root, exclude=["mlx5_[1-9]"]).ports()) == ["mlx5_0/1"]
    assert [path for path in opens if "mlx5_0" in path]
    assert not [path for path in opens if "mlx5_1" in path]


async def test_every_function_of_an_nvswitch_card_is_skipped_before_its_counters(
    host, watch, opens
):
    for function in (0, 1):
        host.add_device(f"mgmt{function}", pci=f"pci0000:a0/0000:a0:01.0/0000:a3:00.{function}")
    (host.device("mgmt1") / "device/vpd").write_bytes(
        b"\x82\x0a\x00ConnectX-7\x90VA SMDL=SW_MNG\xff"
    )
    host.add_device("smi1", ports=(1, 2, 3, 4))
    rig = watch(host.root)
    assert list(await rig.ports()) == ["mlx5_0/1", "mlx5_1/1"]
    assert not [path for path in opens if "/mgmt" in path and "/ports/" in path]
    assert "mgmt0 is not read: it manages the NVSwitches" in await rig.examined()


async def test_a_file_that_gives_einval_is_counted_backed_off_from_and_tried_again(
    host, watch, opens
):
    opens.refused = ("mlx5_0/ports/1/counters/VL15_dropped",)
    rig = watch(host.root)
    values = (await rig.ports())["mlx5_0/1"].values
    assert "vl15_drops" not in values and "link_downs" in values
    assert rig.last.errors == 1
    assert rig.last.notes[0].message == "mlx5_0: cannot read VL15_dropped: Invalid argument"
    for _ in range(99):
        await rig.ports()
    assert sum(path.endswith(opens.refused) for path in opens) == 5
    opens.refused = ()
    assert any(["vl15_drops" in (await rig.ports())["mlx5_0/1"].values for _ in range(40)])


@pytest.mark.parametrize(
    ("text", "errors"), [("N/A (no PMA)", 0), ("junk", 1), ("-1", 1), (str(2**64), 1), ("", 1)]
)
async def test_a_counter_that_is_not_a_number_is_omitted_alone(host, watch, text, errors):
    host.set_counters("mlx5_0", symbol_error=text)
    rig = watch(host.root)
    odd, sound = (port.values for port in (await rig.ports()).values())
    assert sound.keys() - odd.keys() == {"symbol_errors"}
    assert rig.last.errors == errors


@pytest.mark.parametrize(
    "missing",
    [
        "ports/1/counters",
        "ports/1/hw_counters",
        "ports/1/counters/port_rcv_packets",
        "ports/1/rate",
        "ports/1/link_layer",
        "hca_type",
        "fw_ver",
        "device",
    ],
)
async def test_every_file_and_folder_is_optional(host, watch, missing):
    (host.device("mlx5_0") / missing).rename(host.root / "gone")
    rig = watch(host.root)
    assert [port.state for port in (await rig.ports()).values()] == ["up", "up"]
    assert rig.last.errors == 0


async def test_a_counter_that_an_older_card_lacks_is_absent_and_not_zero(host, watch):
    write_files(host.port("mlx5_1") / "counters", {"unicast_rcv_packets": 0})
    older, newer = (port.values for port in (await watch(host.root).ports()).values())
    assert newer.keys() - older.keys() == {"rx_unicast_packets"}


async def test_file_names_never_become_signals(host, watch):
    write_files(host.port("mlx5_0") / "hw_counters", {"Pio Reserved 30": 1, "SwLinkUp,32": 2})
    odd, sound = (await watch(host.root).ports()).values()
    assert odd.values == sound.values


async def test_unreadable_ports_fail_that_device_until_they_can_be_read(host, watch):
    (host.device("mlx5_0") / "ports").rename(host.root / "away")
    rig = watch(host.root)
    assert list(await rig.ports()) == ["mlx5_1/1"]
    assert rig.last.targets == {"mlx5_0": False, "mlx5_1": True}
    (host.root / "away").rename(host.device("mlx5_0") / "ports")
    assert list(await rig.ports()) == ["mlx5_0/1", "mlx5_1/1"]


async def test_a_file_is_followed_whether_it_is_rewritten_or_replaced(host, watch):
    rig = watch(host.root)
    await rig.ports()
    (host.port("mlx5_0") / "counters/link_downed").write_text("1")
    host.set_counters("mlx5_1", link_downed=2)
    assert [port.values["link_downs"] for port in (await rig.ports()).values()] == [1, 2]


def test_the_files_of_a_copy_are_looked_at_only_when_their_folder_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(polled_file, "time", SimpleNamespace(time=lambda: math.inf))
    errors, folder = [], tmp_path / "counters"
    write_files(folder, {"a": 1})
    files = PolledFiles(errors.append)

    def read():
        files.close_replaced()
        return files.get(f"{folder}/a").count()

    assert read() == read() == 1
    with monkeypatch.context() as patch:
        patch.delattr(polled_file.PolledFile, "close_if_replaced")
        assert read() == 1
    changed = folder.stat().st_ctime_ns
    while folder.stat().st_ctime_ns == changed:
        write_files(folder, {"a": 2})
    assert (read(), errors) == (2, [])
    shutil.rmtree(folder)
    assert (read(), len(errors)) == (None, 1)
    write_files(folder, {"a": 3})
    assert read() == 3


def test_a_file_is_followed_if_two_changes_give_its_folder_the_same_time(tmp_path, monkeypatch):
    status, files = tmp_path.stat(), PolledFiles(print)
    monkeypatch.setattr(polled_file, "time", SimpleNamespace(time=lambda: status.st_ctime + 1))
    file, fstat = files.get(f"{tmp_path}/a"), os.fstat

    def with_the_folder_unchanged(descriptor):
        return status if os.path.samestat(own := fstat(descriptor), status) else own

    for count in range(3):
        write_files(tmp_path, {"a": count})
        with monkeypatch.context() as patch:
            patch.setattr(os, "fstat", with_the_folder_unchanged)
            files.close_replaced()
        assert file.count() == count


@pytest.mark.parametrize("text", [-1, 2**64, "junk"])
def test_a_file_that_holds_no_count_costs_only_itself(tmp_path, text):
    errors = []
    files = PolledFiles(errors.append)
    write_files(tmp_path, {"a": 2**64 - 1, "b": text, "c": 0})
    assert read_counts([files.get(f"{tmp_path}/{name}") for name in "abc"]) == [2**64 - 1, None, 0]
    assert errors == [(f"{tmp_path}/b", "Not a counter")]


def test_a_file_of_the_kernels_own_is_followed_with_one_call_a_read(monkeypatch):
    errors = []
    files = PolledFiles(errors.append)
    file = files.get("/sys/class/net/lo/statistics/tx_packets")
    before = file.count()
    with socket.socket(type=socket.SOCK_DGRAM) as own, monkeypatch.context() as patch:
        own.bind(("127.0.0.1", 0))
        own.sendto(b"", own.getsockname())
        patch.delattr(os, "fstat")
        patch.delattr(os, "stat")
        files.close_replaced()
        after = file.count()
    assert (after > before, errors) == (True, [])


async def test_virtual_functions_come_and_go_quietly_and_repeat_no_link_error(host, watch):
    rig = watch(host.root)
    await rig.ports()
    before = descriptors()
    host.add_device("mlx5_9", virtual_of="mlx5_0")
    function = (await rig.ports())["mlx5_9/1"]
    assert function.info["role"] == "virtual"
    assert "rx_bytes" in function.values
    assert not {"link_downs", "symbol_errors", "pcie_lanes"} & function.values.keys()
    host.remove_device("mlx5_9")
    assert list(await rig.ports()) == ["mlx5_0/1", "mlx5_1/1"]
    assert (rig.last.errors, rig.last.notes, all(rig.last.targets.values())) == (0, [], True)
    assert descriptors() <= before


async def test_an_adapter_that_vanishes_is_a_failed_target_until_it_returns_under_any_name(
    host, watch
):
    rig = watch(host.root)
    await rig.ports()
    host.remove_device("mlx5_1")
    await rig.ports()
    assert rig.last.targets == {"mlx5_0": True, "mlx5_1": False}
    assert rig.last.notes[0].message == "mlx5_1 is no longer in sysfs"
    host.add_device("ibp2s0", pci="pci0000:00/0000:00:02.0/0000:02:00.0")
    await rig.ports()
    assert rig.last.targets == {"mlx5_0": True, "ibp2s0": True}


async def test_many_functions_do_not_use_up_the_descriptors(tmp_path, watch, monkeypatch):
    host = FakeSysfs(tmp_path / "sys", rails=12)
    before = descriptors()
    monkeypatch.setattr(resource, "getrlimit", lambda _: (2 * (before + 40), 0))
    ports = await watch(host.root).ports()
    assert len({len(port.values) for port in ports.values()}) == 1
    assert descriptors() <= 2 * before + 40  # with no limit, some 270 more


def hang(path):
    """Opening a pipe that nobody writes to blocks in the kernel, as a stuck driver does."""
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("name", ["ports/1/counters/link_downed", "fw_ver", "device/vpd"])
async def test_a_read_that_hangs_costs_that_device_only_until_it_returns(host, watch, name):
    path = host.device("mlx5_0") / name
    write_files(path.parent, {path.name: 0})
    hang(path)
    rig = watch(host.root, timeout=0.5)
    for _ in range(3):
        assert list(await rig.ports()) == ["mlx5_1/1"]
        assert rig.last.targets == {"mlx5_0": False, "mlx5_1": True}
    assert "mlx5_0 cannot be read: a read has not returned" in rig.last.notes[0].message
    with path.open("w"):
        write_files(path.parent, {path.name: 0})
    async with asyncio.timeout(30):
        while "mlx5_0/1" not in await rig.ports():
            await asyncio.sleep(0.01)


def test_a_hung_read_does_not_keep_the_process_alive_and_nothing_heavy_is_loaded(host):
    hang(host.port("mlx5_0") / "state")
    program = """
import asyncio, pathlib, sys
import fabricmon_collectors.ethtool
from fabricmon.model.collector import Context
from fabricmon_collectors.rdma import RdmaCollector, RdmaSettings
context = Context("host", sysfs_root=pathlib.Path(sys.argv[1]))
print(asyncio.run(RdmaCollector(RdmaSettings(timeout=0.5), context).collect()).targets["mlx5_0"])
print({"numpy", "pyroute2", "prometheus_client"} & sys.modules.keys())
"""
    output = subprocess.check_output([sys.executable, "-c", program, host.root], timeout=120)
    assert output.split() == [b"False", b"set()"]


async def test_a_device_that_is_replaced_under_its_name_is_read_afresh(host, watch):
    rig = watch(host.root)
    await rig.ports()
    await rig.ports()
    entry = host.root / "class/infiniband/mlx5_1"
    shutil.move(entry, host.root / "old")  # keeps its inode from being used again
    host.add_device("mlx5_1")
    assert (await rig.ports())["mlx5_1/1"].info["pci_address"] == "0000:03:00.0"
    assert all(rig.last.targets.values())


async def test_a_software_device_that_is_renamed_is_not_lost(host, watch):
    (host.device("mlx5_1") / "device").unlink()
    rig = watch(host.root)
    await rig.ports()
    (host.root / "class/infiniband/mlx5_1").rename(host.root / "class/infiniband/rxe0")
    await rig.ports()
    assert rig.last.targets == {"mlx5_0": True, "rxe0": True}


@pytest.mark.parametrize("name", ["smi-mlx5_0", "planes0"])
async def test_an_smi_device_is_skipped_under_any_name(host, watch, name):
    host.add_device(name, ports=(1, 2, 3, 4), pci="pci0000:00/0000:00:01.0/0000:01:00.0")
    host.add_device("mlx4_0", ports=(1, 2))
    assert set(await watch(host.root).ports()) == {"mlx4_0/1", "mlx4_0/2", "mlx5_0/1", "mlx5_1/1"}
