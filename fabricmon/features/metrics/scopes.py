"""Group the ports by fabric, rail and switch. The groups change only with the cabling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.features.metrics.text_format import pairs

SCOPES = {"fabric": ("fabric",), "rail": ("fabric", "rail"), "switch": ("fabric", "device")}


class Groups:
    def __init__(self, scope: str, members: dict[tuple[str, ...], Array]) -> None:
        members = {names: rows for names, rows in members.items() if len(rows)}
        labels = [pairs(zip(SCOPES[scope], names, strict=True)) for names in members]
        self.labels = np.array(labels, object)
        self._rows = np.concatenate([np.zeros(0, np.intp), *members.values()])
        self._starts = np.cumsum([0, *map(len, members.values())])[:-1]

    def fold(self, by_row: Array, over: str) -> Array:
        """Reduce the known values of each group's ports to one. It is NaN if none is known."""
        if not len(self._rows):
            return np.zeros(0)
        values = by_row[self._rows]
        if over in ("max", "min"):
            return (np.fmax if over == "max" else np.fmin).reduceat(values, self._starts)
        known = ~np.isnan(values)
        sums = np.add.reduceat(np.where(known, values, 0), self._starts)
        counts = np.add.reduceat(known, self._starts, dtype=np.intp)
        return np.where(counts, sums / np.maximum(counts, 1) if over == "mean" else sums, np.nan)


@dataclass(frozen=True)
class Layout:
    """The groups of each scope, and the NICs that are on a rail."""

    groups: dict[str, Groups]
    nic_rows: Array
    nic_hosts: Array  # a number for each host
    nic_labels: Array


class LayoutCache:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._made_for: Sequence[int] = ()
        self.layout = Layout({}, *[np.zeros(0, np.intp)] * 3)

    def refresh(self) -> Iterator[bytes]:
        """Bring `layout` up to date, with pauses."""
        fabric, rails = self._fabric, self._fabric.rails
        made_for = (*fabric.shape, id(rails))
        if made_for == self._made_for:
            return
        name = fabric.name
        by_rail = zip(rails.names, rails.grid.T, strict=True)
        switches = [each for each in fabric.ports.devices if each.kind == "switch"]
        members: dict[str, dict[tuple[str, ...], Array]] = {
            "fabric": {(name,): np.flatnonzero(fabric.table.id)},
            "rail": {(name, rail): rows[rows > 0] for rail, rows in by_rail},
            "switch": {
                (name, each.name): np.array([port.row for port in each.ports], np.intp)
                for each in switches
            },
        }
        groups = {scope: Groups(scope, members[scope]) for scope in SCOPES}
        nics: dict[bytes, tuple[int, int]] = {}
        for count, (port, (host, rail)) in enumerate(list(rails.cells.items())):
            if count % 1024 == 0:
                yield b""
            if fabric.ports.holds(port):
                names = {"fabric": name, "device": port.device.name, "port": port.name}
                nics[pairs((*names.items(), ("rail", rails.names[rail])))] = (port.row, host)
        rows, hosts = np.array(list(nics.values()), np.intp).reshape(-1, 2).T
        self.layout = Layout(groups, rows, hosts, np.array(list(nics), object))
        self._made_for = made_for
