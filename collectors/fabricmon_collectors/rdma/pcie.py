"""Reads the slowest PCIe link between an adapter and the CPU."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from fabricmon.model.reading import Values
from fabricmon_collectors.host.adapters import PCI_ADDRESS
from fabricmon_collectors.host.sysfs import exists, read_attr
from fabricmon_collectors.rdma.polled_file import PolledFile

_SPEED = re.compile(rb"(\d{1,4}(?:\.\d+)?) ?GT/s")
# QEMU, VMware, Amazon, Google and Microsoft. The links of their bridges are made up.
_HYPERVISORS = {"0x1b36", "0x15ad", "0x1d0f", "0x1ae0", "0x1414"}


# These parsers are cached, because a host's status files hold few distinct texts.
@lru_cache(maxsize=64)
def parse_pcie_speed(text: bytes) -> float | None:
    """Parse `32.0 GT/s PCIe` into transfers per second. `Unknown` gives None."""
    match = _SPEED.match(text)
    return float(match[1]) * 1e9 if match else None


@lru_cache(maxsize=64)
def parse_pcie_width(text: bytes) -> int | None:
    """Parse a lane count. 0 (no link of its own) and 63 or 255 (off the bus) give None."""
    lanes = int(text) if re.fullmatch(rb"\d{1,3}\s*", text) else 0
    return lanes if 1 <= lanes <= 32 else None


class _Link:
    """One PCIe link, as the device or bridge at one of its ends reports it."""

    def __init__(self, folder: Path, file: Callable[[str], PolledFile]) -> None:
        self.address = folder.name
        self.max_rate = parse_pcie_speed(read_attr(folder, "max_link_speed").encode())
        self.max_lanes = parse_pcie_width(read_attr(folder, "max_link_width").encode())
        # QEMU also imitates real vendors' bridges, and gives each a single lane.
        self.emulated = self.max_lanes == 1 or read_attr(folder, "vendor") in _HYPERVISORS
        self._rate, self._lanes = (
            file(path) if exists(path) else None
            for path in (f"{folder}/current_link_speed", f"{folder}/current_link_width")
        )

    def read(self) -> tuple[float | None, int | None]:
        """Return the transfers a second on each lane, and the lanes."""
        return (
            parse_pcie_speed(self._rate.read()) if self._rate else None,
            parse_pcie_width(self._lanes.read()) if self._lanes else None,
        )


class PciePath:
    """An adapter's own PCIe link, and those of the bridges above it."""

    def __init__(self, device: Path, beside_gpu: bool, file: Callable[[str], PolledFile]) -> None:
        self._beside_gpu = beside_gpu
        self._own = _Link(device, file)
        above = takewhile(lambda folder: PCI_ADDRESS.fullmatch(folder.name), device.parents)
        bridges = [_Link(folder, file) for folder in above]
        self._bridges = [] if any(bridge.emulated for bridge in bridges) else bridges
        self._common_rate = min((each.max_rate or 0 for each in self._bridges), default=0)

    def read(self) -> tuple[Values, str]:
        """Return the signals, and the address of the bridge if its link is the slowest."""
        (rate, lanes), slowest = self._own.read(), ""
        for bridge in self._bridges:
            its_rate, its_lanes = bridge.read()
            if not (rate and lanes and its_rate and its_lanes):
                continue
            # Traffic to a GPU on the same switch does not go up to the CPU, so that link may be
            # slower by design. It still counts if it is slower than it was built to be.
            as_built = its_rate >= self._common_rate and its_lanes >= (bridge.max_lanes or 0)
            if its_rate * its_lanes < rate * lanes and not (self._beside_gpu and as_built):
                rate, lanes, slowest = its_rate, its_lanes, bridge.address
        values = {
            "pcie_transfers_per_second": rate,
            "pcie_max_transfers_per_second": self._own.max_rate,
            "pcie_lanes": lanes,
            "pcie_max_lanes": self._own.max_lanes,
        }
        return {signal: value for signal, value in values.items() if value}, slowest
