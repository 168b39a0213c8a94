"""An alert names one culprit, but may stand for many links or devices that are at fault."""

from fabricmon.detect.alert import Alert
from fabricmon.detect.finding import Subject
from fabricmon.fabric.ports import Device
from fabricmon.fabric.state import Fabric


def others_at_fault(fabric: Fabric, alert: Alert) -> list[Subject]:
    """Return the causes beside the culprit and its far end, or the victims if no cause is known."""
    members = alert.with_role("cause") or alert.with_role("victim")
    places = (each.place for each in members if each.place not in (alert.culprit, alert.far_end))
    return list(filter(None, map(fabric.ports.find, places)))


def devices_of(subject: Subject) -> list[Device]:
    return [subject] if isinstance(subject, Device) else [end.device for end in subject.ends]
