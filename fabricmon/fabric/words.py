"""Phrases for ports, links and amounts, as alerts and audits write them."""

from collections.abc import Sequence

from fabricmon.fabric.ports import Port

_LOCATION = {"rack": "rack", "unit": "unit", "panel": "front panel", "cable": "cable"}


def link(port: Port) -> str:
    return f"{port} to {port.peer}" if port.peer else str(port)


def located(port: Port) -> str:
    """Name a port, with where a technician finds it."""
    known = [
        f"{word} {port.location[key]}" for key, word in _LOCATION.items() if key in port.location
    ]
    return f"{port} ({', '.join(known)})" if known else str(port)


def both_ends(port: Port) -> str:
    return " and ".join(map(located, port.ends))


def near_end(port: Port) -> Port:
    """Return the end that a link is named by: a monitored one, and if both are, the host's."""
    return min(port.ends, key=lambda end: (not end.observed, end.device.kind != "host", end.id))


def speed(bps: float) -> str:
    return f"{bps / 1e9:.4g} Gb/s"


def some(things: Sequence[object], most: int = 3) -> str:
    """List the first few things, as `a, b, c and 5 more`."""
    rest = f" and {len(things) - most} more" if len(things) > most else ""
    return ", ".join(map(str, things[:most])) + rest


def pcie_link(nic: Port) -> str:
    """Name the slowest PCIe link between a NIC and its CPU, to begin a sentence."""
    bridge = nic.info.get("pcie_bridge")
    return f"The PCIe link of bridge {bridge} above {nic}" if bridge else f"The PCIe link of {nic}"
