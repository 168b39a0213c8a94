"""Keep devices and links that were taken out on purpose from raising alerts, or keeping them.

A device that still holds back the traffic of others is reported, even if it is retired.
"""

from collections.abc import Collection, Iterable

from fabricmon.detect.active import ActiveAlert
from fabricmon.detect.finding import Finding, Subject
from fabricmon.detect.registry import KINDS
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.retirement import retired_devices
from fabricmon.fabric.state import Fabric


def without_retired(fabric: Fabric, findings: list[Finding]) -> list[Finding]:
    """Leave out the findings that are only about retired devices and their links."""
    if not (retired := retired_devices(fabric)):
        return findings

    def is_retired(subject: Subject) -> bool:
        devices = [subject] if isinstance(subject, Device) else [e.device for e in subject.ends]
        return not retired.isdisjoint(devices)

    return [
        each
        for each in findings
        if _harms_others(each.kind)
        or not (all(map(is_retired, each.devices)) and all(map(is_retired, each.ports)))
    ]


def _harms_others(kind: str) -> bool:
    return KINDS[kind].family == "pressure"


def alerts_only_about(
    alerts: Iterable[ActiveAlert], ports: Iterable[Port], devices: Collection[Device] = ()
) -> list[ActiveAlert]:
    """Return the alerts that are about nothing but these links and devices."""
    ids = {end.id for port in ports for end in port.ends}
    names = {device.name for device in devices}
    return [
        each
        for each in alerts
        if each.tracking.port_ids or each.tracking.devices
        if ids.issuperset(each.tracking.port_ids) and names.issuperset(each.tracking.devices)
    ]
