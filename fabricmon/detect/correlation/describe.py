"""Write what is known of a fault into its alert."""

from fabricmon.detect import evidence
from fabricmon.detect.active import ActiveAlert, store_bases
from fabricmon.detect.alert import Evidence
from fabricmon.detect.correlation.grouping import Fault
from fabricmon.detect.correlation.members import add_victims, assign_roles
from fabricmon.detect.correlation.shared_causes import inhibitors
from fabricmon.detect.finding import Finding
from fabricmon.detect.parts import parts_of
from fabricmon.detect.rules import retries_exceeded
from fabricmon.detect.view import View
from fabricmon.fabric.ports import Port

MAX_BASES = 512
# The charts of an alert grow for this long, and then stay as the record of its onset.
CHARTS_GROW_FOR = 240.0


def describe(active: ActiveAlert, view: View, fault: Fault, head: Finding) -> None:
    alert = active.alert
    port = head.culprit if isinstance(head.culprit, Port) else None
    alert.kind, alert.culprit = head.kind, head.culprit.place
    alert.summary = head.summary + fault.note
    alert.far_end = port.peer.place if port and port.peer else None
    rails = {view.rails.of(each) for each in head.ports or head.victims} - {None}
    alert.rail = rails.pop() if len(rails) == 1 else None
    # Light levels say best what to do about a link, whatever else is wrong with it.
    optic = next((f for f in fault.findings if f.kind == "optic_degraded" and f.opens), None)
    alert.action = (optic if optic and port else head).action

    kept = [item for item in alert.evidence if _is_lasting(item)]
    if view.now - alert.opened_at <= CHARTS_GROW_FOR and alert.opened_at >= view.started:
        kept = [item for item in kept if item.type != "series"]
        kept += evidence.of_signals(view.fabric, head, alert.began_at)
    alert.evidence = (
        evidence.of_findings(fault, head) + (evidence.of_ends(port) if port else []) + kept
    )
    assign_roles(active, view, fault, head)


def _is_lasting(item: Evidence) -> bool:
    """Return whether the item records the past, so that no later finding would bring it back."""
    return item.type in ("earlier_alert", "series") or _is_failed_requests(item)


def _is_failed_requests(item: Evidence) -> bool:
    return (item.type, item.signal) == ("related", retries_exceeded.SIGNAL)


def add_failed_requests(active: ActiveAlert, view: View, failed: Finding) -> None:
    """Record in an alert the latest RDMA requests that its fault made fail."""
    alert = active.alert
    item = Evidence(type="related", text=failed.summary, signal=retries_exceeded.SIGNAL)
    alert.evidence = [*(each for each in alert.evidence if not _is_failed_requests(each)), item]
    add_victims(active, view, failed.victims)


def track(active: ActiveAlert, fault: Fault, head: Finding) -> None:
    tracking = active.tracking
    tracking.keys = sorted(fault.keys)
    tracking.port_ids = sorted({port.id for each in fault.findings for port in each.ports})
    tracking.devices = sorted({device.name for each in fault.findings for device in each.devices})
    tracking.parts = parts_of(fault)
    ends = (end for part in tracking.parts for end in (part.culprit, part.far_end) if end)
    tracking.ever_shared = sorted({*tracking.ever_shared, *(end.device for end in ends)})
    tracking.rests_on = store_bases(head.inputs[:MAX_BASES])
    tracking.clear_after, tracking.yields_to = head.clear_after, list(inhibitors(head))
