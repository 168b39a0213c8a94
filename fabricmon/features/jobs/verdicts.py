"""Each host's verdict, and the hosts that are worth draining, at one moment."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fabricmon.detect.alert import SEVERITY_ORDER, Alert
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.words import link
from fabricmon.features.jobs.blame import Charge
from fabricmon.features.jobs.jobs import HostIndex
from fabricmon.features.jobs.settings import DrainSettings
from fabricmon.util.name_keys import device_key, short_name

Status = Literal["ok", "warning", "critical", "unknown"]


@dataclass(frozen=True)
class Candidate:
    host: str
    since: float
    alerts: list[Alert]
    planned: bool  # maintenance windows cover all of its faults
    under_maintenance: bool  # and they name this host, not only its switch, rail or fabric


@dataclass(frozen=True)
class Verdict:
    host: str
    status: Status
    drain: bool
    summary: str
    causes: list[Alert]  # the gravest first
    suffers: list[Alert]


class Verdicts:
    def __init__(
        self,
        fabrics: Sequence[Fabric],
        firing: Iterable[Charge],
        fleet: int,
        settings: DrainSettings,
        planned_until: Mapping[str, float],
    ) -> None:
        """`planned_until` has the time at which each host's faults stopped being planned."""
        self.fleet = fleet
        self.limit = max(1, math.floor(round(fleet * settings.max_share, 6)))
        self._fabrics = {fabric.name: fabric for fabric in fabrics}
        charges = sorted(
            (each for each in firing if each.alert.kind != "monitoring_gap"),
            key=lambda each: (-SEVERITY_ORDER[each.alert.current_severity], each.alert.opened_at),
        )
        self._alerts = [each.alert for each in charges]
        self._culprits, self._touched = HostIndex(), HostIndex()
        drainable: dict[str, list[Charge]] = defaultdict(list)
        for number, charge in enumerate(charges):
            for host in charge.alert.hosts:
                self._touched.add(host, number)
            for host in self._hosts_at_fault(charge.alert, charge.devices):
                self._culprits.add(host, number)
                if _is_grave(charge.alert, settings):
                    drainable[host].append(charge)
        self.candidates = sorted(
            (_candidate(host, own, settings) for host, own in drainable.items()),
            key=lambda each: _place_in_queue(each, planned_until),
        )
        self.under_maintenance = [each for each in self.candidates if each.under_maintenance]
        queue = [each for each in self.candidates if not each.under_maintenance]
        self.listed, self.withheld = queue[: self.limit], queue[self.limit :]
        self._drained = {each.host for each in (*self.listed, *self.under_maintenance)}
        self._withheld = {each.host for each in self.withheld}

    def _hosts_at_fault(self, alert: Alert, names: list[str]) -> list[str]:
        devices = map(self._fabrics[alert.fabric].ports.find_device, names)
        return [device.name for device in devices if device and device.kind == "host"]

    def _listed(self, index: HostIndex, names: list[str]) -> dict[str, Alert]:
        """By id, the gravest first. An alert has several charges if its links differ."""
        alerts: dict[str, Alert] = {}
        for number in sorted(number for name in names for number in index.find(name)):
            alerts.setdefault(self._alerts[number].id, self._alerts[number])
        return alerts

    def of(self, host: str, now: float) -> Verdict | None:
        """None for a host that no fabric knows."""
        known = [
            (fabric, device)
            for fabric in self._fabrics.values()
            if (device := fabric.ports.find_device(host)) and device.kind != "switch"
        ]
        if not known:
            return None
        names = [device.name for _, device in known]
        own, touched = (self._listed(index, names) for index in (self._culprits, self._touched))
        causes, suffers = [*own.values()], [a for a in touched.values() if a.id not in own]
        ends = [(f, end) for f, device in known for port in device.ports for end in port.ends]
        fresh = [(f, end) for f, end in ends if f.table.fresh_until[end.row] >= now]
        dropped = [end for fabric, end in fresh if _has_dropped(fabric, end)]
        status, summary = _judge(causes, suffers, bool(fresh), dropped)
        drain = not self._drained.isdisjoint(names)
        if not drain and not self._withheld.isdisjoint(names):
            summary += " (not drained: too much of the fleet is listed already)"
        return Verdict(names[0], status, drain, summary, causes, suffers)


def fleet_size(fabrics: Iterable[Fabric]) -> int:
    """A host that is on several fabrics counts once."""
    devices = (device for fabric in fabrics for device in fabric.ports.devices)
    keys = {device_key(device.name) for device in devices if device.kind == "host"}
    return len(keys - {short_name(key) for key in keys if short_name(key) != key})


def _candidate(host: str, charges: list[Charge], settings: DrainSettings) -> Candidate:
    return Candidate(
        host,
        since=min(_grave_since(each.alert, settings) for each in charges),
        alerts=[each.alert for each in charges],
        planned=all(host in each.planned for each in charges),
        under_maintenance=all(each.planned.get(host) for each in charges),
    )


def _place_in_queue(
    candidate: Candidate, planned_until: Mapping[str, float]
) -> tuple[bool, float, str]:
    """Put the oldest faults first, so that a newcomer never pushes out a host that is listed.

    A planned fault gets only a place that is left over, and is a newcomer when its window ends.
    """
    joined = 0 if candidate.planned else planned_until.get(candidate.host, 0)
    return candidate.planned, max(candidate.since, joined), candidate.host


def _has_dropped(fabric: Fabric, port: Port) -> bool:
    in_use = fabric.table.seen_up[port.row] and fabric.table.is_cable[port.row]
    return bool(in_use) and port.state == "down" and all(e.state != "admin_down" for e in port.ends)


def _judge(
    causes: list[Alert], suffers: list[Alert], watched: bool, dropped: list[Port]
) -> tuple[Status, str]:
    if causes and (severity := causes[0].current_severity) != "info":
        return severity, causes[0].summary + (f" (+{len(causes) - 1} more)" if causes[1:] else "")
    if not watched:
        return "unknown", "No fresh readings of this host's links"
    if suffers and suffers[0].current_severity != "info":
        return "warning", f"Held back by a fault elsewhere: {suffers[0].summary}"
    if dropped:  # the rules wait a little, to learn why
        return "warning", f"Link {link(dropped[0])} is down, with no alert as yet"
    return "ok", "No fault on this host's links"


def _is_grave(alert: Alert, settings: DrainSettings) -> bool:
    severe = SEVERITY_ORDER[alert.current_severity] >= SEVERITY_ORDER[settings.severity]
    return severe and alert.kind in settings.kinds


def _grave_since(alert: Alert, settings: DrainSettings) -> float:
    rises = [change.time for change in alert.timeline if change.event == "escalated"]
    return rises[-1] if rises and settings.severity == "critical" else alert.opened_at
