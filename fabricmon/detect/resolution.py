"""Decide what can show that a fault is mended, and what can raise it again once it is dismissed."""

from fabricmon.detect.active import ActiveAlert, load_bases
from fabricmon.detect.correlation.grouping import Fault
from fabricmon.detect.registry import KINDS
from fabricmon.detect.view import View
from fabricmon.fabric.ports import Port


def can_see_recovery(view: View, active: ActiveAlert) -> bool:
    """Return whether there is fresh data that would show the alert's fault, if it were there.

    A link whose host is off has no errors and no low speed, but nobody has seen it mended.
    """
    bases = load_bases(view.fabric, active.tracking.rests_on)
    if KINDS[active.alert.kind].family in ("link", "device"):
        bases = [(port, signal) for port, signal in bases if not _is_lost(view, port)]
    return any(view.knows(*basis) for basis in bases)


def _is_lost(view: View, port: Port) -> bool:
    """Return whether the link is down, though nobody shut it."""
    states = {end.state for end in port.ends if view.fresh[end.row]}
    return "down" in states and "admin_down" not in states


def has_retired_ports(view: View, active: ActiveAlert) -> bool:
    """Return whether a port behind the alert has been silent for `limits.retire_after`.

    Such a port leaves the fabric, or stays without a source if a plan or a neighbour names it.
    """
    ports = (view.fabric.ports.by_id.get(number) for number, _ in active.tracking.rests_on)
    return any(port is None or (port.observed and not port.device.sources) for port in ports)


def is_dismissed(view: View, fault: Fault, dismissed: dict[str, float]) -> bool:
    """Return whether all of the fault has been dealt with, and no data has shown it since.

    `dismissed` has the time up to which each key was dealt with.
    """
    if not fault.keys <= dismissed.keys():
        return False
    until = min(dismissed[key] for key in fault.keys)
    return not any(
        any(view.knows(*basis) for basis in finding.inputs)
        if finding.last_event_at is None
        else finding.last_event_at > until
        for finding in fault.findings
        if finding.opens
    )
