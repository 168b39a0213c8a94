"""Write what is known of a fault into its alert."""

from fabricmon.alerts import evidence
from fabricmon.alerts.case import Case, store_bases
from fabricmon.alerts.parts import parts_of
from fabricmon.detect.diagnosis import Fault
from fabricmon.detect.finding import Finding
from fabricmon.detect.view import View
from fabricmon.fabric.ports import Port

MOST_AFFECTED = 500
MOST_BASES = 512
# The charts of an alert grow for this long, and then stay as the record of its onset.
CHARTS_GROW_FOR = 240.0


def describe(case: Case, view: View, fault: Fault, head: Finding) -> None:
    alert = case.alert
    port = head.culprit if isinstance(head.culprit, Port) else None
    alert.kind, alert.culprit = head.kind, head.culprit.place
    alert.summary = head.summary + fault.note
    alert.far_end = port.peer.place if port and port.peer else None
    rails = {view.rails.of(each) for each in head.ports or head.victims} - {None}
    alert.rail = rails.pop() if len(rails) == 1 else None
    # Light levels say best what to do about a link, whatever else is wrong with it.
    optic = next((f for f in fault.findings if f.kind == "optic_degraded" and f.opens), None)
    alert.action = (optic if optic and port else head).action

    kept = [item for item in alert.evidence if item.type in ("earlier_alert", "series")]
    if view.now - alert.opened_at <= CHARTS_GROW_FOR and alert.opened_at >= view.started:
        kept = [item for item in kept if item.type != "series"]
        kept += evidence.of_signals(view.fabric, head, alert.began_at)
    alert.evidence = (
        evidence.of_findings(fault, head) + (evidence.of_ends(port) if port else []) + kept
    )
    _list_victims(case, view, fault, port)


def _list_victims(case: Case, view: View, fault: Fault, culprit: Port | None) -> None:
    """Victims only ever grow: the record is of everything that the fault has touched."""
    alert, by_id = case.alert, view.fabric.ports.by_id
    own = [port for each in fault.findings if each.opens for port in each.ports]
    hit = [by_id[number] for number in case.tracking.victim_ids if number in by_id]
    hit += [port for each in fault.findings if each.opens for port in each.victims]
    for symptom in fault.symptoms:
        if symptom.head.opens:
            hit += [*symptom.head.ports, *symptom.head.victims]
    if culprit:
        hit += [port for port in own if port.observed]  # the other links of a shared part
    named = culprit.ends if culprit else []
    victims = [port for port in dict.fromkeys(hit) if port not in named]
    case.tracking.victim_ids = [port.id for port in victims]
    victims.sort(key=lambda port: port.device.kind != "host")
    alert.affected = [port.place for port in victims[:MOST_AFFECTED]]
    alert.affected_count = len(victims)
    devices = {port.device for port in (*own, *victims)}
    devices.update(device for each in fault.findings if each.opens for device in each.devices)
    alert.hosts = sorted(device.name for device in devices if device.kind == "host")


def track(case: Case, fault: Fault, head: Finding) -> None:
    tracking = case.tracking
    tracking.keys = sorted(fault.keys)
    tracking.port_ids = sorted({port.id for each in fault.findings for port in each.ports})
    tracking.devices = sorted({device.name for each in fault.findings for device in each.devices})
    tracking.parts = parts_of(fault)
    ends = (end for part in tracking.parts for end in (part.culprit, part.far_end) if end)
    tracking.ever_shared = sorted({*tracking.ever_shared, *(end.device for end in ends)})
    tracking.rests_on = store_bases(head.rests_on[:MOST_BASES])
    tracking.clear_after, tracking.yields_to = head.clear_after, list(head.yields_to)
