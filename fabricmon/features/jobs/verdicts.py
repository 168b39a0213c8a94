"""Each host's verdict, and the hosts that are worth draining, at one moment."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace
from pydantic import BaseModel, Field

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Member, Role, Severity
from fabricmon.detect.engine import Engine
from fabricmon.detect.registry import KINDS
from fabricmon.fabric.health.state import inactive_ends
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.words import link
from fabricmon.features.jobs.settings import DrainSettings
from fabricmon.features.oncall.silence_matcher import SilenceMatcher
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.util.name_keys import HostIndex, device_key, short_name

MAX_ALERTS = 20
Status = Literal["ok", "warning", "critical", "unknown"]


class HostAlert(NamedTuple):
    """An alert as it concerns one host: in a shared alert, the fault of its own link."""

    alert: Alert
    member: Member


@dataclass(frozen=True)
class Candidate:
    host: str
    since: float
    alerts: list[HostAlert]
    planned: bool  # maintenance windows cover all of its faults
    under_maintenance: bool  # and they name this host, not only its switch, rail or fabric


class BriefAlert(BaseModel):
    id: str
    kind: str
    severity: Severity = Field(description="As it is now")
    fabric: str
    summary: str
    action: str
    role: Role = Field(description="This host's part in the fault")


class HostVerdict(BaseModel):
    host: str
    status: Status
    drain: bool = Field(description="Whether `/api/v1/drain` has it in `hosts` or `maintenance`")
    summary: str
    causes: list[BriefAlert] = Field(description="Faults of its own, the gravest first")
    suffers: list[BriefAlert] = Field(description="Faults elsewhere that do or may hold it back")


class Verdicts:
    def __init__(
        self,
        engine: Engine,
        windows: Sequence[SilenceMatcher],
        fleet: int,
        settings: DrainSettings,
        planned_until: Mapping[str, float],
    ) -> None:
        """`planned_until` has the time at which each host's faults stopped being planned."""
        self.fleet = fleet
        self.limit = max(1, math.floor(round(fleet * settings.max_share, 6)))
        self._fabrics = engine.fabrics
        self._alerts = sorted(_host_alerts(engine.firing), key=_gravest_first)
        self._index = HostIndex()
        drainable: dict[str, list[HostAlert]] = defaultdict(list)
        for number, each in enumerate(self._alerts):
            self._index.add(each.member.device, number)
            if each.member.role == "cause" and _is_grave(each.alert, settings):
                drainable[each.member.device].append(each)
        self.candidates = sorted(
            (_candidate(host, own, windows, settings) for host, own in drainable.items()),
            key=lambda each: _place_in_queue(each, planned_until),
        )
        self.under_maintenance = [each for each in self.candidates if each.under_maintenance]
        queue = [each for each in self.candidates if not each.under_maintenance]
        self.listed, self.withheld = queue[: self.limit], queue[self.limit :]
        self._drained = {each.host for each in (*self.listed, *self.under_maintenance)}
        self._withheld = {each.host for each in self.withheld}

    def of(self, host: str, now: float, within: Confinement = UNCONFINED) -> HostVerdict | None:
        """Return a host's verdict, or None if no fabric knows it."""
        known = [
            (fabric, device)
            for fabric in self._fabrics
            if within.has_fabric(fabric.name)
            if (device := fabric.ports.find_device(host)) and device.kind != "switch"
        ]
        if not known:
            return None
        names = [device.name for _, device in known]
        numbers = sorted(number for name in names for number in self._index.find(name))
        listed = [self._alerts[number] for number in numbers]
        listed = [each for each in listed if within.has_fabric(each.alert.fabric)]
        causes = _each_once(each for each in listed if each.member.role == "cause")
        own = {each.alert.id for each in causes}
        suffers = _each_once(each for each in listed if each.alert.id not in own)
        ends = [(f, end) for f, device in known for port in device.ports for end in port.ends]
        fresh = [(f, end) for f, end in ends if f.table.fresh_until[end.row] >= now]
        dropped = [end for fabric, end in fresh if _has_dropped(fabric, end)]
        status, summary = _judge(causes, suffers, bool(fresh), dropped)
        drain = not self._drained.isdisjoint(names)
        if not drain and not self._withheld.isdisjoint(names):
            summary += " (not drained: too much of the fleet is listed already)"
        return HostVerdict(
            host=names[0],
            status=status,
            drain=drain,
            summary=summary,
            causes=briefly(causes),
            suffers=briefly(suffers),
        )


def briefly(alerts: list[HostAlert]) -> list[BriefAlert]:
    return [
        BriefAlert(
            id=alert.id,
            kind=alert.kind,
            severity=alert.current_severity,
            fabric=alert.fabric,
            summary=alert.summary,
            action=alert.action,
            role=member.role,
        )
        for alert, member in alerts[:MAX_ALERTS]
    ]


def fleet_size(fabrics: Iterable[Fabric]) -> int:
    """Count the hosts. One that is on several fabrics counts once."""
    devices = (device for fabric in fabrics for device in fabric.ports.devices)
    keys = {device_key(device.name) for device in devices if device.kind == "host"}
    return len(keys - {short_name(key) for key in keys if short_name(key) != key})


def _host_alerts(firing: Iterable[Alert]) -> Iterator[HostAlert]:
    for alert in (each for each in firing if each.kind != "monitoring_gap"):
        hosts = set(alert.hosts)
        for member in (each for each in alert.members if each.device in hosts and not each.cleared):
            own = alert
            if fault := member.fault:
                own = replace(alert, kind=fault.kind, current_severity=fault.severity)
                own.summary, own.action = fault.summary, fault.action
            yield HostAlert(own, member)


def _gravest_first(each: HostAlert) -> tuple[int, bool, float]:
    alert = each.alert
    return -SEVERITY_ORDER[alert.current_severity], each.member.role == "exposed", alert.opened_at


def _each_once(listed: Iterable[HostAlert]) -> list[HostAlert]:
    """Keep the first entry of each alert. A host has one for each of its ports in the fault."""
    by_id: dict[str, HostAlert] = {}
    for each in listed:
        by_id.setdefault(each.alert.id, each)
    return list(by_id.values())


def _candidate(
    host: str, faults: list[HostAlert], windows: Sequence[SilenceMatcher], settings: DrainSettings
) -> Candidate:
    covering = [
        [
            window.silence
            for window in windows
            if window.fabric.name == alert.fabric
            and (subject := window.fabric.ports.find(member.place))
            and window.covers(alert, subject)
        ]
        for alert, member in faults
    ]
    return Candidate(
        host,
        since=min(_grave_since(each.alert, settings) for each in faults),
        alerts=_each_once(faults),
        planned=all(covering),
        under_maintenance=all(
            any(each.devices.matches(host) for each in silences) for silences in covering
        ),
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
    return bool(in_use) and port.state == "down" and port in inactive_ends(fabric, port)


def _judge(
    causes: list[HostAlert], suffers: list[HostAlert], watched: bool, dropped: list[Port]
) -> tuple[Status, str]:
    if causes and (worst := causes[0].alert).current_severity != "info":
        # A host whose subnet manager has died is at fault, yet its links are fit for jobs.
        critical = worst.current_severity == "critical" and KINDS[worst.kind].drains
        more = f" (+{len(causes) - 1} more)" if causes[1:] else ""
        return "critical" if critical else "warning", worst.summary + more
    if not watched:
        return "unknown", "No fresh readings of this host's links"
    if suffers and (worst := suffers[0].alert).current_severity != "info":
        how = "Exposed to" if suffers[0].member.role == "exposed" else "Held back by"
        return "warning", f"{how} a fault elsewhere: {worst.summary}"
    if dropped:  # the rules wait a little, to learn why
        return "warning", f"Link {link(dropped[0])} is down, with no alert as yet"
    return "ok", "No fault on this host's links"


def _is_grave(alert: Alert, settings: DrainSettings) -> bool:
    severe = SEVERITY_ORDER[alert.current_severity] >= SEVERITY_ORDER[settings.severity]
    return severe and alert.kind in settings.kinds


def _grave_since(alert: Alert, settings: DrainSettings) -> float:
    rises = [change.time for change in alert.timeline if change.event == "escalated"]
    return rises[-1] if rises and settings.severity == "critical" else alert.opened_at
