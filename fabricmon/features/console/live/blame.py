"""Say which firing alert concerns each port and device most, from the alerts' `members`."""

from collections import Counter, defaultdict
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Member, Role, Severity
from fabricmon.detect.engine import Watched
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.web import alert_models

ShownRole = Literal["culprit", "far_end", "victim", "exposed"]
ROLES: tuple[Role, ...] = ("exposed", "victim", "cause")  # each counts for more than the last


class Involvement(BaseModel):
    id: str
    kind: str
    severity: Severity
    role: ShownRole = Field(
        description="From `members`. The two ends of one bad cable are `culprit` and `far_end`"
    )
    port: str | None = Field(description="The port that has this role; null for a whole device")
    culprit: alert_models.Place


class DeviceRole(NamedTuple):
    """A device's part in one alert. Of two parts, the greater concerns it more."""

    role: int  # the position in `ROLES`
    severity: int
    whole: bool  # it is at fault as a whole
    named: bool  # the alert names it as the culprit
    alert: int  # the position in `Blame.alerts`
    port: str


class Blame:
    """The roles of a fabric's ports and devices. Being at fault counts first, then severity."""

    def __init__(self, fabric: Fabric, alerts: list[Alert]) -> None:
        self.alerts = sorted(alerts, key=lambda alert: SEVERITY_ORDER[alert.current_severity])
        # By port row: 0 for no role. Then each of `ROLES` has one number for each alert.
        self.rank: Array = np.zeros(fabric.table.capacity, np.intp)
        self._parts: dict[Device, dict[int, DeviceRole]] = defaultdict(dict)
        for level, role in enumerate(ROLES):
            for number, alert in enumerate(self.alerts):
                rows = self._take(fabric, number, alert.with_role(role))
                self.rank[rows] = level * len(self.alerts) + number + 1

    def _take(self, fabric: Fabric, number: int, members: list[Member]) -> list[int]:
        """Note the part of each member's device, and return the members' port rows."""
        alert, rows = self.alerts[number], list[int]()
        listed = Counter(each.device for each in members if each.port)
        for member in members:
            if not (found := fabric.ports.find(member.place)):
                continue
            device = found.device if isinstance(found, Port) else found
            if isinstance(found, Port):
                rows.append(found.row)
            # A member that only counts ports does not say which they are, unless it counts all.
            elif not listed[member.device] or member.more_ports:
                counted = listed[member.device] + member.more_ports
                if not member.more_ports or counted >= len(device.ports):
                    rows += [port.row for port in device.ports]
            part = DeviceRole(
                ROLES.index(member.role),
                SEVERITY_ORDER[alert.current_severity],
                member.role == "cause" and not (member.port or member.more_ports),
                member.place == alert.culprit,
                number,
                member.port or "",
            )
            self._parts[device][number] = max(part, self._parts[device].get(number, part))
        return rows

    def has_role(self, role: Role) -> Array:
        """Return, by port row, whether this is the role that counts most."""
        level: Array = (self.rank - 1) // max(len(self.alerts), 1) == ROLES.index(role)
        return level

    def severity_of_causes(self) -> Array:
        """Return, by port row, the `SEVERITY_ORDER` of the alert that finds it at fault, or -1."""
        severities = [SEVERITY_ORDER[alert.current_severity] for alert in self.alerts]
        by_rank = [-1] * (1 + ROLES.index("cause") * len(severities)) + severities
        by_row: Array = np.array(by_rank)[self.rank]
        return by_row

    def at(self, port: Port) -> Involvement | None:
        if not (rank := int(self.rank[port.row])):
            return None
        level, number = divmod(rank - 1, len(self.alerts))
        return _involvement(self.alerts[number], ROLES[level], port.place)

    def parts(self) -> dict[Device, DeviceRole]:
        """Return each device's greatest part in any alert."""
        return {device: max(parts.values()) for device, parts in self._parts.items()}

    def of(self, device: Device, most: int = 1) -> list[Involvement]:
        """Return the alerts that concern a device or its ports, those that matter most first."""
        parts = sorted(self._parts.get(device, {}).values(), reverse=True)[:most]
        return [
            _involvement(self.alerts[p.alert], ROLES[p.role], Place(device.name, p.port or None))
            for p in parts
        ]


def blame_of(watched: Watched) -> Blame:
    """Return the fabric's `Blame`, which is made anew only when its ports or alerts change."""
    fabric, alerts = watched.fabric, [each.alert for each in watched.tracker.active.values()]
    # An alert's list of members is replaced, never changed, so this comparison is quick.
    version = fabric.shape, [(a.id, a.current_severity, a.culprit, a.members) for a in alerts]
    return fabric.cached("blame", version, lambda: Blame(fabric, alerts))


def _involvement(alert: Alert, role: Role, place: Place) -> Involvement:
    is_far = role == "cause" and alert.far_end == place and len(alert.with_role("cause")) <= 2
    return Involvement(
        id=alert.id,
        kind=alert.kind,
        severity=alert.current_severity,
        role="far_end" if is_far else "culprit" if role == "cause" else role,
        port=place.port,
        culprit=alert_models.Place(device=alert.culprit.device, port=alert.culprit.port),
    )
