"""Whether a host is at fault for an alert, or only suffers from it."""

from collections.abc import Sequence
from typing import NamedTuple

from fabricmon.detect.alert import Alert
from fabricmon.detect.backpressure import EVENTS, FRAMES, OUT, TIME, WAIT
from fabricmon.detect.registry import KINDS
from fabricmon.detect.shared_causes import AT_ONCE, SUDDEN
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port

# These are the fabric's faults, even when they are named after a host's port.
_NO_HOST_S_FAULT = ("deadlock", "subnet", "init", "watch")
_WAITING = {*TIME[OUT], *FRAMES[OUT], EVENTS[OUT], WAIT}
_SENDING_AGAIN = {"retransmits", "ack_timeouts", "sequence_naks"}  # for a loss anywhere


class Charge(NamedTuple):
    alert: Alert
    devices: list[str]  # those `at_fault`
    planned: dict[str, bool]  # see `planned_hosts`


def at_fault(alert: Alert, others: Sequence[Port | Device]) -> list[str]:
    """The devices whose own port, cable or NIC is the cause. Any other host is a victim.

    `others` are the links and devices that share the alert with its culprit.
    """
    family = KINDS[alert.kind].family if alert.kind in KINDS else ""
    near, far = alert.culprit.device, [alert.far_end.device] if alert.far_end else []
    if family in _NO_HOST_S_FAULT:
        return []
    if family == "device":
        return [near, *(each.name for each in others if isinstance(each, Device))]
    if family == "link" and alert.culprit.port:  # a cable belongs to both of its ends
        links = [each for each in others if isinstance(each, Port)]
        ends = dict.fromkeys([near, *far, *(end.device.name for p in links for end in p.ends)])
        unseen_switch = len(ends) >= AT_ONCE and not far and not any(p.peer for p in links)
        return [] if unseen_switch and alert.kind in SUDDEN else list(ends)
    if family in ("config", "cabling") and near in alert.hosts:  # the same mistake, on more hosts
        return list(dict.fromkeys([near, *(p.device.name for p in others if isinstance(p, Port))]))
    if family == "transport" and len(alert.hosts) > 1:  # no sender stands out
        return []
    if family == "pressure" and _only_waits(alert):
        return far
    return [near]


def _only_waits(alert: Alert) -> bool:
    """Where nobody watches the source of back-pressure, the alert names a port that it holds."""
    own = [
        item.signal
        for item in alert.evidence
        if item.type == "measure" and item.device
        if alert.culprit in (Place(item.device), Place(item.device, item.port))
    ]
    return bool(own) and own[0] in _WAITING | _SENDING_AGAIN
