"""Give each port and device of a fault its role: cause, victim or exposed.

This is the one record of blame. An alert's `affected`, `affected_count` and `hosts` follow from it.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from fabricmon.detect.active import ActiveAlert
from fabricmon.detect.alert import SEVERITY_ORDER, Member, OwnFault, Role
from fabricmon.detect.correlation.grouping import Fault
from fabricmon.detect.correlation.shared_causes import module_ports
from fabricmon.detect.finding import Finding, Subject
from fabricmon.detect.registry import KINDS
from fabricmon.detect.view import View
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port

MAX_PORTS = 2000  # of each role; the rest are counted by device, so that no host goes missing
MAX_AFFECTED = 500


def assign_roles(active: ActiveAlert, view: View, fault: Fault, head: Finding) -> None:
    """Set the alert's members. `head` is the finding that gives the alert its words."""
    findings = [each for each in fault.findings if each.opens]
    causes = _causes(findings, head)
    members = _listed(causes, "cause")
    milder = {
        subject.place: OwnFault(each.kind, each.severity, each.summary, each.action)
        for subject, each in causes.items()
        if SEVERITY_ORDER[each.severity] < SEVERITY_ORDER[fault.head.severity]
    }
    if milder:
        members = [replace(each, fault=milder.get(each.place)) for each in members]
    victims = [port for port in victims_of(fault) if port not in causes]
    if KINDS[head.kind].family == "pressure":
        peers = (each.peer for each in causes if isinstance(each, Port))
        victims += [peer for peer in peers if peer and peer not in causes]
    taken = {*causes, *victims}
    members += _listed((nic for nic in _exposed(findings) if nic not in taken), "exposed")
    _record(active, view, members + _cleared(active, view, members, head), victims)


def add_victims(active: ActiveAlert, view: View, victims: list[Port]) -> None:
    """Add victims to an alert whose causes stay as they are."""
    _record(active, view, [m for m in active.alert.members if m.role != "victim"], victims)


def clear_link(active: ActiveAlert, port: Port) -> None:
    """Record that one of the links that share an alert is mended."""
    alert, ends = active.alert, {end.place for end in port.ends}
    alert.members = [replace(m, cleared=True) if m.place in ends else m for m in alert.members]


def victims_of(fault: Fault) -> list[Port]:
    """Return the ports that show the fault or one of its symptoms. Its causes may be among them."""
    ports = []
    for finding in (each for each in fault.findings if each.opens):
        named = (finding.culprit, *finding.also)
        ports += [*(each for each in named if isinstance(each, Port)), *finding.victims]
    for symptom in (each.head for each in fault.symptoms if each.head.opens):
        ports += [*symptom.ports, *symptom.victims]
    return ports


def _causes(findings: list[Finding], head: Finding) -> dict[Subject, Finding]:
    """Return what is at fault, each with its gravest finding."""
    on_links = KINDS[head.kind].family == "link"
    causes: dict[Subject, Finding] = {}
    explained: set[Port] = set()  # links that fail because of their switch
    by_gravity = sorted(findings, key=lambda f: (-SEVERITY_ORDER[f.severity], f.causes is None))
    for finding in by_gravity:
        subjects: Iterable[Subject]
        if not on_links and finding.kind != head.kind:
            continue  # another view of the same back-pressure
        if finding.causes is not None:
            subjects = finding.causes
            explained.update(finding.ports)
        elif on_links:  # a cable belongs to both of its ends
            subjects = [port for port in finding.ports if port not in explained]
        else:
            subjects = [s for s in (finding.culprit, *finding.also) if not isinstance(s, str)]
        for subject in subjects:
            causes.setdefault(subject, finding)
    return causes


def _exposed(findings: list[Finding]) -> Iterator[Port]:
    """Yield the NICs that face a port in the fault, or are under a switch link that is critical."""
    leaves: dict[Device, None] = {}
    for finding in findings:
        ports = [*finding.ports, *(p for p in finding.causes or () if isinstance(p, Port))]
        yield from (end for port in ports for end in port.ends if end.device.kind == "host")
        if finding.severity == "critical":
            ports += finding.victims if KINDS[finding.kind].family == "device" else []
            for port in ports:
                if port.peer and all(end.device.kind != "host" for end in port.ends):
                    leaves.setdefault(port.device)
                    leaves.setdefault(port.peer.device)
    yield from _nics_below(leaves)


def _nics_below(switches: Iterable[Device]) -> list[Port]:
    """Return the NICs of these switches, or of their neighbours if they are above the leaves."""
    peers = [port.peer for switch in switches for port in switch.ports if port.peer]
    if all(peer.device.kind != "host" for peer in peers):
        neighbours = dict.fromkeys(peer.device for peer in peers)
        peers = [port.peer for switch in neighbours for port in switch.ports if port.peer]
    return [peer for peer in peers if peer.device.kind == "host"]


def _listed(subjects: Iterable[Subject], role: Role, first: Container[Port] = ()) -> list[Member]:
    """List devices, then the `first` ports, then those of hosts, then those of switches."""
    unique = dict.fromkeys(subjects)
    ports = [each for each in unique if isinstance(each, Port)]
    ports.sort(key=lambda port: 2 * (port not in first) + (port.device.kind != "host"))
    rest = Counter(port.device for port in ports[MAX_PORTS:])
    return [
        *(Member(each.name, None, role) for each in unique if isinstance(each, Device)),
        *(Member(port.device.name, port.name, role) for port in ports[:MAX_PORTS]),
        *(Member(device.name, None, role, more_ports=count) for device, count in rest.items()),
    ]


def _cleared(active: ActiveAlert, view: View, present: list[Member], head: Finding) -> list[Member]:
    """Return the former causes and exposed NICs, which stay on record.

    The source of back-pressure is inferred. A former one was a mistake, and is left out.
    """
    roles = ("exposed",) if KINDS[head.kind].family == "pressure" else ("cause", "exposed")
    places = {each.place for each in present}
    former = (m for m in active.alert.members if m.role in roles and m.place not in places)
    # A device that has been renamed is still found by its former name.
    found = ((member, view.fabric.ports.find(member.place)) for member in former)
    gone = [member for member, now in found if not (now and now.place in places)]
    return [replace(member, cleared=True) for member in gone[:MAX_PORTS]]


def _record(active: ActiveAlert, view: View, others: list[Member], hit: list[Port]) -> None:
    """Write the members into the alert. A victim stays one, unless it proves to be a cause."""
    alert, tracking, directory = active.alert, active.tracking, view.fabric.ports
    causes = [m for m in others if m.role == "cause" and not m.cleared]
    at_fault = {each.place for each in causes}
    victims = dict.fromkeys([*filter(None, map(directory.by_id.get, tracking.victim_ids)), *hit])
    for port in _ports_at(view, at_fault):
        victims.pop(port, None)
    tracking.victim_ids = [port.id for port in victims]
    also_hit = (port for port in _ports_at(view, (m.place for m in others)) if port in victims)
    taken = at_fault.union(port.place for port in also_hit)
    rest = [m for m in others if m.place not in taken]
    link = set(_ports_at(view, filter(None, (alert.culprit, alert.far_end))))
    alert.members = [*causes, *_listed(victims, "victim", link), *rest]

    affected = _affected(active, view)
    alert.affected = [each.place for each in affected if each.port][:MAX_AFFECTED]
    alert.affected_count = sum(each.more_ports or 1 for each in affected)
    devices = map(directory.find_device, {each.device for each in alert.members})
    alert.hosts = sorted({device.name for device in devices if device and device.kind == "host"})


def _ports_at(view: View, places: Iterable[Place]) -> Iterator[Port]:
    """Yield the ports that now have exactly these names."""
    for place in places:
        port = place.port and view.fabric.ports.find_port(place.device, place.port)
        if port and port.place == place:
            yield port


def _affected(active: ActiveAlert, view: View) -> list[Member]:
    """Return the victims, then the ports at fault that are no part of the culprit's hardware."""
    alert = active.alert
    family, culprit = KINDS[alert.kind].family, view.fabric.ports.find(alert.culprit)
    link = {alert.culprit, alert.far_end}
    own: list[Port] = []
    if isinstance(culprit, Port) and family == "link":
        own = [end for near in culprit.ends for port in module_ports(near) for end in port.ends]
    elif isinstance(culprit, Device) and family in ("link", "pressure"):
        # With no far end known, the device's own port stands for the link that is lost.
        own = [port for port in culprit.ports if port.peer or family == "pressure"]
    hardware = link.union(port.place for port in own)
    ports = [each for each in alert.members if each.port or each.more_ports]
    return [
        *(
            each
            for each in ports
            if each.role == "victim" and not (each.port and each.place in link)
        ),
        *(each for each in ports if each.role == "cause" and each.place not in hardware),
    ]
