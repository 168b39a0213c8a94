"""An alert names one culprit, but may stand for many links or devices that are at fault."""

from fabricmon.detect.alert import Alert
from fabricmon.detect.case import Tracking
from fabricmon.detect.rules.config_drift import MAX_NAMED
from fabricmon.detect.rules.pause_storm import STORMS, UNSEEN
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric

Subject = Port | Device


def others_at_fault(fabric: Fabric, alert: Alert, tracking: Tracking) -> list[Subject]:
    """Beside the culprit and its far end. A link may be listed by both of its ends."""
    if _has_one_source(alert, tracking):
        return []
    by_id, victims = fabric.ports.by_id, set(tracking.victim_ids)
    ids = tracking.port_ids + (tracking.victim_ids if _is_cut_short(alert, tracking) else [])
    ports = [by_id[number] for number in dict.fromkeys(ids) if number in by_id]
    if alert.culprit.port:  # the others are among its victims, unless too slight for an alert
        ports = [port for port in ports if any(end.id in victims for end in port.ends)]
    others: list[Subject] = [*filter(None, map(fabric.ports.find_device, tracking.devices)), *ports]
    return [each for each in others if each.place not in (alert.culprit, alert.far_end)]


def devices_of(subject: Subject) -> list[Device]:
    return [subject] if isinstance(subject, Device) else [end.device for end in subject.ends]


def _has_one_source(alert: Alert, tracking: Tracking) -> bool:
    """The other ports of such an alert only show its back-pressure."""
    if alert.kind in STORMS:
        return not any(key.endswith(UNSEEN) for key in tracking.keys)
    return alert.kind == "rail_asymmetry"


def _is_cut_short(alert: Alert, tracking: Tracking) -> bool:
    """These can be about a whole fabric. They track a few ports, and list the rest as victims."""
    many = len(tracking.port_ids) >= MAX_NAMED
    return alert.kind == "miscabled" or (alert.kind == "config_drift" and many)
