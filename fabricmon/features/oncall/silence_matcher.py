"""Work out which ports, devices and alerts of a fabric a silence covers."""

from functools import cached_property

import numpy as np

from fabricmon.detect.alert import Alert
from fabricmon.detect.finding import Subject
from fabricmon.fabric.names import Place, natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.features.oncall.silences import Silence
from fabricmon.util.name_keys import is_same_device, port_key
from fabricmon.util.selector import DeviceSelector, PortSelector, Selector, is_pattern

# What a fabric shows while it has less capacity than usual.
SYMPTOMS = ("congestion", "rail_asymmetry")


def find_devices(fabric: Fabric, wanted: Selector) -> list[Device]:
    """Return the devices that match. The exact name of a device stands for it alone."""
    named = [device for name in wanted.patterns if (device := fabric.ports.find_device(name))]
    return named or [device for device in fabric.ports.devices if wanted.matches(device.name)]


def unknown_names(fabrics: list[Fabric], pattern: str | None) -> list[str]:
    """Return the plain names of a list that match no device, such as a typing mistake."""
    if not pattern or any(fabric.ports.find_device(pattern) for fabric in fabrics):
        return []
    names = sorted(
        (n for n in DeviceSelector(pattern).globs if not is_pattern(n)), key=natural_order
    )
    return [
        name
        for name in names
        if not any(
            is_same_device(name, device.name)
            for fabric in fabrics
            for device in fabric.ports.namesakes(name)
        )
    ]


def find_ports(device: Device, wanted: Selector) -> list[Port]:
    """Return the ports that match. An alias names its port, and an adapter all of its ports."""
    if named := [port for name in wanted.patterns if (port := device.names.get(port_key(name)))]:
        return named
    aliased = {port for key, port in device.names.items() if key in wanted.globs}
    found = [port for port in device.ports if port in aliased or wanted.matches(port.name)]
    if found or device.kind != "host":
        return found
    return [port for port in device.ports if wanted.matches(port.name.partition("/")[0])]


class SilenceMatcher:
    """Matches one silence against one fabric. It is outdated once the layout or rails change."""

    def __init__(self, silence: Silence, fabric: Fabric) -> None:
        self.silence, self.fabric = silence, fabric
        self._layout, self._rails = fabric.layout, fabric.rails
        self._everywhere = not (silence.device or silence.rail)

    @property
    def outdated(self) -> bool:
        return self._layout != self.fabric.layout or self._rails is not self.fabric.rails

    @cached_property
    def _devices(self) -> set[Device]:
        """The devices that the silence covers as a whole."""
        silence = self.silence
        whole = silence.device and not silence.port and not silence.rail
        return set(find_devices(self.fabric, silence.devices)) if whole else set()

    @cached_property
    def rows(self) -> Array:
        """The table rows of both ends of each covered link."""
        silence, fabric, table = self.silence, self.fabric, self.fabric.table
        chosen = table.id > 0
        if silence.device:
            devices, names = find_devices(fabric, silence.devices), PortSelector(silence.port)
            lists = (find_ports(d, names) if silence.port else d.ports for d in devices)
            chosen = np.zeros(table.capacity, bool)
            chosen[[port.row for ports in lists for port in ports]] = True
            chosen |= chosen[table.peer]
        if silence.rail:
            on_rail = np.zeros(table.capacity, bool)
            wanted = [n for n, name in enumerate(fabric.rails.names) if silence.rails.matches(name)]
            on_rail[fabric.rails.grid[:, wanted]] = True
            on_rail[0] = False
            chosen &= on_rail | on_rail[table.peer]
        return np.flatnonzero(chosen)

    @cached_property
    def _ids(self) -> frozenset[int]:
        return frozenset(self.fabric.table.id[self.rows].tolist())

    @cached_property
    def _neighbours(self) -> set[Device]:
        switches = (device for device in self._devices if device.kind != "host")
        return {port.peer.device for switch in switches for port in switch.ports if port.peer}

    def covers_culprit(self, alert: Alert, culprit: Subject | None, others: list[Subject]) -> bool:
        """Return whether it covers the culprit, which is None if the fabric no longer has it."""
        silence = self.silence
        if not self._is_of_kind(alert):
            return False
        if silence.rail and alert.rail and not silence.port:
            # The alert knows its rail even after a restart, before the rails are worked out again.
            ends = (end.device for end in (alert.culprit, alert.far_end) if end)
            return silence.rails.matches(alert.rail) and silence.devices.allows(*ends)
        if not culprit:
            return self._everywhere
        links = [each.id for each in others if isinstance(each, Port)]
        by_its_links = isinstance(culprit, Device) and self._has_all(links)
        return by_its_links or self.covers(alert, culprit)

    def covers(self, alert: Alert, subject: Subject) -> bool:
        """Return whether it covers this link or device, which the alert finds at fault."""
        if not self._is_of_kind(alert):
            return False
        if self._everywhere:
            return True
        if isinstance(subject, Port):
            covered = subject.id in self._ids or self._is_on_unsettled_rail(alert, subject)
        else:
            covered = (
                subject in self._devices or self._is_cut_off(subject) or self._is_leaf(subject)
            )
        return covered or self._is_symptom(alert, subject)

    def _is_of_kind(self, alert: Alert) -> bool:
        return self.silence.kind in (None, alert.kind)

    def _has_all(self, port_ids: list[int]) -> bool:
        return bool(port_ids) and self._ids.issuperset(port_ids)

    def _is_on_unsettled_rail(self, alert: Alert, port: Port) -> bool:
        """Go by the alert's rail, until the rails are worked out again after a restart."""
        silence = self.silence
        if self.fabric.rails.names or silence.port or not (silence.rail and alert.rail):
            return False
        ends = (end.device.name for end in port.ends)
        return silence.rails.matches(alert.rail) and silence.devices.allows(*ends)

    def _is_leaf(self, device: Device) -> bool:
        """Return whether the switch serves only the silenced rail."""
        to_hosts = (p.id for p in device.ports if p.peer and p.peer.device.kind == "host")
        return bool(self.silence.rail) and self._has_all(list(to_hosts))

    def _is_cut_off(self, device: Device) -> bool:
        """Return whether all of the device's links are under maintenance."""
        if not self.silence.maintenance:
            return False
        links = [p.id for p in device.ports if p.peer and p.info.get("role") != "management"]
        return self._has_all(links)

    def _is_symptom(self, alert: Alert, subject: Subject) -> bool:
        """Return whether the alert follows from a switch being under maintenance.

        Its hosts then lack a rail, and its neighbours' uplinks carry more.
        """
        silence = self.silence
        if not silence.maintenance or alert.kind not in SYMPTOMS:
            return False
        if alert.opened_at < silence.starts_at:
            return False
        devices = devices_of(subject)
        hosts = [device for device in devices if device.kind == "host"]
        return not self._neighbours.isdisjoint(hosts or devices)


def other_places_at_fault(alert: Alert) -> list[Place]:
    """Return the causes beside the culprit and its far end, or the victims if no cause is known."""
    members = alert.with_role("cause") or alert.with_role("victim")
    return [each.place for each in members if each.place not in (alert.culprit, alert.far_end)]


def others_at_fault(fabric: Fabric, alert: Alert) -> list[Subject]:
    return list(filter(None, map(fabric.ports.find, other_places_at_fault(alert))))


def devices_of(subject: Subject) -> list[Device]:
    return [subject] if isinstance(subject, Device) else [end.device for end in subject.ends]
