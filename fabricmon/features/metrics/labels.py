"""The label text of each port, kept from one scrape to the next."""

from collections.abc import Iterator

import numpy as np

from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array, Table, blank
from fabricmon.features.metrics.text import pairs
from fabricmon.util.name_keys import port_key

PORT = ("fabric", "device", "port")
PARTS = ("model", "firmware", "medium", "module_vendor", "module_part", "module_serial")
FACTS = ("role", "description", "netdev", "fec", *PARTS)
PLACE = ("rack", "unit")
INFO = (*PORT, "device_kind", "link_layer", "rail", "peer_device", "peer_port", *FACTS, *PLACE)

_LONGEST_FACT = 255
_SLICE = 1024


class PortLabels(Table):
    """By port row."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.port = blank(b"", object)
        self.info = blank(b"", object)
        self.id = blank(0, np.int64)  # the port that the text is of; 0 if that port has no series
        self.layout = blank(-1, np.int64)
        self.facts = blank(0, np.int64)  # a hash of what the info text was made from

    def refresh(self, rows: Array) -> Iterator[bytes]:
        """Bring the text of these rows up to date, with a pause between slices.

        The fabric may change in a pause. `usable` then leaves out what no longer fits.
        """
        fabric = self._fabric
        self.reserve(fabric.table.capacity)
        changed = (self.layout[rows] != fabric.layout) | (self.id[rows] != fabric.table.id[rows])
        for due, work in ((rows[changed], self._name), (rows, self._describe)):
            for start in range(0, len(due), _SLICE):
                work(fabric.ports.at(due[start : start + _SLICE].tolist()))
                yield b""

    def usable(self) -> Array:
        self.reserve(self._fabric.table.capacity)
        ids = self._fabric.table.id
        fits: Array = (self.id[: len(ids)] == ids) & (ids > 0)
        return fits

    def _name(self, ports: list[Port]) -> None:
        rows, fabric = [port.row for port in ports], self._fabric
        names = ((fabric.name, port.device.name, port.name) for port in ports)
        self.port[rows] = np.array([pairs(zip(PORT, each, strict=True)) for each in names], object)
        self.id[rows] = [0 if _has_lost_its_name(port) else port.id for port in ports]
        self.layout[rows] = fabric.layout

    def _describe(self, ports: list[Port]) -> None:
        fabric = self._fabric
        rows = [port.row for port in ports]
        shared = hash((fabric.layout, id(fabric.rails)))
        facts = [hash((shared, p.id, *p.info.values(), *p.location.values())) for p in ports]
        for n in np.flatnonzero(self.facts[rows] != facts).tolist():
            self.info[rows[n]] = pairs(zip(INFO, _info(fabric, ports[n]), strict=True))
        self.facts[rows] = facts


def _has_lost_its_name(port: Port) -> bool:
    """A restart can give an adapter's name to another. Only one of them may have the series."""
    holder = port.device.names.get(port_key(port.name), port)
    return holder is not port and holder.name == port.name


def _info(fabric: Fabric, port: Port) -> tuple[str, ...]:
    return (
        *(fabric.name, port.device.name, port.name),
        *(port.device.kind or "", port.link_layer or "", fabric.rails.of(port) or ""),
        *((port.peer.device.name, port.peer.name) if port.peer else ("", "")),
        *(port.info.get(key, "")[:_LONGEST_FACT] for key in FACTS),
        *(port.location.get(key, "")[:_LONGEST_FACT] for key in PLACE),
    )
