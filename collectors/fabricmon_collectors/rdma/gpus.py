"""Measures the PCI distance from an adapter to its nearest GPU, which limits GPUDirect RDMA."""

from dataclasses import dataclass
from pathlib import Path

from fabricmon_collectors.host.adapters import PCI_ADDRESS
from fabricmon_collectors.host.sysfs import list_names, read_attr

_GPU_VENDORS = {"0x10de", "0x1002", "0x1da3"}  # NVIDIA, AMD and Habana; not the BMC's VGA
_GPU_CLASSES = ("0x03", "0x12")  # display controllers and accelerators
_NEAREST_FIRST = ("switch", "root", "numa", "remote")


@dataclass(frozen=True)
class PciLocation:
    root_complex: str
    root_port: str
    numa_node: str


def _locate(device: Path) -> PciLocation | None:
    """Locate a device by the bridges in its path: `pci0000:16/0000:16:01.0/.../0000:1a:00.0`."""
    parts = device.resolve().parts
    for at, part in enumerate(parts[1:], 1):
        if PCI_ADDRESS.fullmatch(part) and parts[at - 1].startswith("pci"):
            # With no bridge above it, as in most guests, the real layout is hidden.
            behind_bridge = at + 1 < len(parts)
            node = read_attr(device, "numa_node")
            return PciLocation(parts[at - 1], part, node) if behind_bridge else None
    return None


def find_gpus(root: Path) -> list[PciLocation]:
    folder = root / "bus/pci/devices"
    places = (
        _locate(folder / name)
        for name in list_names(folder)
        if read_attr(folder / name, "class").startswith(_GPU_CLASSES)
        and read_attr(folder / name, "vendor") in _GPU_VENDORS
    )
    return [place for place in places if place]


def gpu_distance(device: Path, gpus: list[PciLocation]) -> str:
    """Return the value of the `gpu_distance` info key, or "" if it is unknown."""
    adapter = _locate(device) if gpus else None
    if adapter is None:
        return ""
    return min((_distance(adapter, gpu) for gpu in gpus), key=_NEAREST_FIRST.index)


def _distance(adapter: PciLocation, gpu: PciLocation) -> str:
    if adapter.root_port == gpu.root_port:
        return "switch"
    if adapter.root_complex == gpu.root_complex:
        return "root"
    return "numa" if adapter.numa_node == gpu.numa_node else "remote"
