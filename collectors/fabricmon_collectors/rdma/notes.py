"""What the `rdma` collector tells an operator."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fabricmon.model.collector import Note
from fabricmon.model.reading import PortReading
from fabricmon_collectors.host.adapters import Scan


def no_devices(root: Path) -> Note:
    return Note(
        "info",
        f"No RDMA device is in {root}/class/infiniband, so the physical Ethernet ports are "
        "watched instead. `fabricmon demo` shows a simulated fabric with faults.",
        "If this host has an RDMA adapter, load its driver, such as mlx5_ib.",
    )


def lost(device: str) -> Note:
    return Note(
        "warning",
        f"{device} is no longer in sysfs",
        "Unless it was removed or moved on purpose, look in `dmesg` and `lspci` for the adapter.",
    )


def narrow_counters(root: Path) -> Note:
    return Note(
        "info",
        f"64-bit InfiniBand counters are not read, since {root} may be another machine's sysfs. "
        "Error counters and transmit wait can fill up",
        "If it is this host's, leave sysfs_root at /sys: a container's own /sys lists the ports.",
    )


def unreadable(device: str, errors: Sequence[tuple[str, str]]) -> Iterator[Note]:
    """One note for each cause, since a restricted function refuses dozens of files."""
    for reason in sorted({reason for _, reason in errors}):
        names = sorted({Path(path).name for path, why in errors if why == reason})
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield Note(
            "warning",
            f"{device}: cannot read {', '.join(names[:3])}{more}: {reason}",
            f"If {device} carries no fabric traffic, add it to collectors.rdma.exclude.",
        )


def survey(scan: Scan, ports: Sequence[PortReading]) -> Iterator[Note]:
    """What was found, and what cannot be seen."""
    if ports:
        up = sum(port.state == "up" for port in ports)
        yield Note("ok", f"RDMA ports: {len(ports)}, of which {up} up: {_names(ports)}")
    for name, reason in scan.skipped.items():
        yield Note("info", f"{name} is not read: {reason}")
    physical = [port for port in ports if port.info.get("role") != "virtual"]
    for applies, problem, fix in _BLIND_SPOTS:
        if found := [port for port in physical if applies(port)]:
            yield Note("warning", f"{_names(found)}: {problem}", fix)
    vpd_files = [adapter.path / "device/vpd" for adapter in scan.adapters.values()]
    if any(path.exists() and not os.access(path, os.R_OK) for path in vpd_files):
        yield Note(
            "info",
            "Functions that manage NVSwitches cannot be recognised: only root may read `vpd`",
            "On HGX B200 or B300, name them in collectors.rdma.exclude, or run as root.",
        )


def _names(ports: Sequence[PortReading]) -> str:
    return ", ".join(port.name for port in ports)


def _is_roce(port: PortReading) -> bool:
    return port.link_layer == "ethernet" and port.state == "up"


_BLIND_SPOTS: tuple[tuple[Callable[[PortReading], bool], str, str], ...] = (
    (
        lambda port: port.link_layer == "infiniband" and port.state == "init",
        "the link is up, but no subnet manager has made it active",
        "Check the subnet manager with `sminfo`.",
    ),
    (
        lambda port: port.link_layer == "infiniband" and "link_downs" not in port.values,
        "no count of link downs, so a bounce between two readings is not seen",
        "Watch the switch's end of the link with the ib_fabric or ufm collector.",
    ),
    (
        lambda port: _is_roce(port) and "cnp_handled" not in port.values,
        "no counters of ECN marks or CNPs",
        "A newer driver or firmware may list them in hw_counters.",
    ),
    (
        lambda port: _is_roce(port) and "netdev" not in port.info,
        "its interface is not visible, so neither is PFC",
        "Run in the network namespace that holds the interface (hostNetwork in Kubernetes).",
    ),
    (
        lambda port: _is_roce(port) and "netdev" in port.info and "dcqcn" not in port.info,
        "ECN and DCQCN settings are not in sysfs, so they cannot be audited",
        "On ConnectX adapters, NVIDIA's own driver (DOCA-OFED) provides them.",
    ),
)
