"""The thresholds that hold for each port and device of a fabric, with the overrides applied."""

from collections.abc import Callable, Collection, Sequence
from typing import Generic, TypeVar

import numpy as np

from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.health.overrides import Match, Override, Rules, apply_overrides
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.util.group_by import group_by

T = TypeVar("T")


class PortLimits(Generic[Rules]):
    """Sorts ports and devices into groups by the overrides that match them.

    Both ends of a link are in one group. Group 0 holds what no override matches.
    """

    def __init__(self, fabric: Fabric, rules: Rules, overrides: Sequence[Override[Rules]]) -> None:
        self.groups = [rules]  # the thresholds of each
        self.by_row = np.zeros(fabric.table.capacity, np.intp)  # each port's group
        self.matched: list[int] = []  # for each override, how many ports it matches
        self._by_device: dict[Device, int] = {}
        for override in overrides:
            match = override.match
            devices = _devices(fabric, match) if match.allows_fabric(fabric.name) else []
            rows = _rows(fabric, match, devices)
            self.matched.append(len(rows))
            self._split(override, rows, [] if match.port or match.rail else devices)
        self._in_use = sorted({0, *np.unique(self.by_row).tolist(), *self._by_device.values()})

    def _split(self, override: Override[Rules], rows: Array, devices: list[Device]) -> None:
        """Move what an override matches out of each group, into a new group."""
        before = [self._by_device.get(device, 0) for device in devices]
        moved = np.zeros(len(self.groups), np.intp)
        for group in sorted({*np.unique(self.by_row[rows]).tolist(), *before}):
            moved[group] = len(self.groups)
            self.groups.append(apply_overrides(self.groups[group], [override]))
        self.by_row[rows] = moved[self.by_row[rows]]
        self._by_device.update(zip(devices, moved[before].tolist(), strict=True))

    def group_of(self, subject: Port | Device | None) -> int:
        if isinstance(subject, Port):
            return int(self.by_row[subject.row])
        return self._by_device.get(subject, 0) if subject else 0

    def of(self, subject: Port | Device | None) -> Rules:
        """Return the thresholds of a link or a device. None gets the general ones."""
        return self.groups[self.group_of(subject)]

    def alike(self, thresholds: Callable[[Rules], T]) -> dict[T, list[int]]:
        """Return the groups that are in use, by the value that they have for some thresholds."""
        return group_by(self._in_use, lambda group: thresholds(self.groups[group]))

    def values(self, threshold: Callable[[Rules], float]) -> Array:
        """Return one threshold for each port row."""
        by_row: Array = np.array([threshold(each) for each in self.groups])[self.by_row]
        return by_row


LimitsFor = Callable[[Fabric], PortLimits[LinkLimits]]


def port_limits(
    fabric: Fabric, rules: Rules, overrides: Sequence[Override[Rules]]
) -> PortLimits[Rules]:
    """Return the fabric's limits, which are worked out again when its ports or rails change."""
    shape = fabric.table.capacity, (fabric.layout, fabric.ports.last_id) if overrides else None
    inputs = rules, overrides, fabric.rails
    # The cache keeps the inputs alive, so that no other object can get their ids.
    _, limits = fabric.cached(
        "limits", (shape, *map(id, inputs)), lambda: (inputs, PortLimits(fabric, rules, overrides))
    )
    return limits


def _devices(fabric: Fabric, match: Match) -> list[Device]:
    """Return the devices that match. Plain names are looked up, which spares a pass over all."""
    wanted = match.devices
    candidates: Collection[Device] = fabric.ports.devices
    if wanted.names and len(wanted.names) < len(candidates):
        candidates = {each for name in wanted.names for each in fabric.ports.namesakes(name)}
    return [each for each in candidates if wanted.allows(each.name)]


def _rows(fabric: Fabric, match: Match, devices: list[Device]) -> Array:
    """Return the rows of both ends of each link on these devices that matches."""
    table, rails = fabric.table, fabric.rails
    chosen = np.zeros(table.capacity, bool)
    if match.port:
        chosen[[port.row for device in devices for port in _ports(match, device)]] = True
    elif match.device:
        chosen[[port.row for device in devices for port in device.ports]] = True
    elif devices:
        chosen = table.id > 0
    chosen |= chosen[table.peer]
    if match.rail:
        on_rail = np.zeros(table.capacity, bool)
        wanted = [at for at, name in enumerate(rails.names) if match.allows_rail(name)]
        on_rail[rails.grid[:, wanted]] = True
        on_rail[0] = False
        chosen &= on_rail | on_rail[table.peer]
    return np.flatnonzero(chosen)


def _ports(match: Match, device: Device) -> list[Port]:
    allows, on_host = match.allows_port, device.kind == "host"
    return [port for name, port in device.names.items() if allows(name, on_host)]
