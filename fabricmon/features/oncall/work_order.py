"""The repair list as a technician needs it: a row for each link, in the order of the racks."""

from collections.abc import Iterator, Mapping
from typing import Any

from fabricmon.detect.alert import Alert, Severity
from fabricmon.fabric.names import Place, natural_order
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.oncall.alert_scope import links_to_verify
from fabricmon.util.group_by import group_by
from fabricmon.util.text import counted
from fabricmon.web.documents import Document, Layout, Model, Section, as_csv

# The fields of each end, with the keys that they come from.
_FACTS = {"rack": "rack", "unit": "unit", "panel": "panel", "vendor": "module_vendor"}
_FACTS |= {"part_number": "module_part", "serial": "module_serial"}


class Task(Model):
    rack: str | None
    unit: str | None
    device: str
    port: str | None
    panel: str | None
    """The port's name on the front panel"""
    vendor: str | None
    """Of the module or cable in the port"""
    part_number: str | None
    serial: str | None
    cable: str | None
    """The cable's label"""
    far_rack: str | None
    far_unit: str | None
    far_device: str | None
    far_port: str | None
    far_panel: str | None
    far_vendor: str | None
    far_part_number: str | None
    far_serial: str | None
    fabric: str
    rank: int
    """In the repair list. The links of one fault share it"""
    firing: bool
    severity: Severity
    kind: str
    summary: str
    action: str
    ticket: str | None
    alert_id: str


class WorkOrder(Document):
    tasks: list[Task]

    def csv(self) -> bytes:
        return as_csv(Task, self.tasks)

    def layout(self) -> Layout:
        columns = "Done", "Rank", "End", "Far end", "Cable", "Fault", "What to do"
        racks = group_by(self.tasks, lambda task: (task.rack or "").casefold())
        sections = [
            Section(f"Rack {tasks[0].rack or 'unknown'}", columns, [*map(_cells, tasks)])
            for tasks in racks.values()
        ]
        return Layout(
            title="Work order",
            lead=f"{counted(len(self.tasks), 'link')} to repair, by rack and unit.",
            sections=sections,
            footer="Rank 1 is the worst. Links of one rank share one fault. Check each serial "
            "before you pull a part, and verify each link after its repair.",
        )


def _cells(task: Task) -> list[str | list[str]]:
    def end(side: str) -> list[str]:
        facts = {name: getattr(task, side + name) for name in ("device", "port", *_FACTS)}
        lines = (
            " ".join(filter(None, (facts["device"], facts["port"]))),
            ", ".join(f"{key} {facts[key]}" for key in ("rack", "unit", "panel") if facts[key]),
            " ".join(filter(None, (facts["vendor"], facts["part_number"]))),
            facts["serial"] and f"serial {facts['serial']}",
        )
        return list(filter(None, lines))

    state = f"{task.severity if task.firing else 'recurring'}, in {task.fabric}"
    fault = [task.summary, state + (f", ticket {task.ticket}" if task.ticket else "")]
    return ["[ ]", str(task.rank), end(""), end("far_"), task.cable or "", fault, task.action]


def tasks_of(alert: Alert, fabric: Fabric | None, rank: int, ticket: str | None) -> Iterator[Task]:
    """Yield a task for each link that an alert finds at fault, and that is not mended yet."""
    firing = alert.state == "firing"
    members = {each.place: each for each in alert.members if each.role == "cause"}
    links = links_to_verify(alert, fabric)
    left = [end for end in links if not (firing and end in members and members[end].cleared)]
    for place in left or [alert.culprit]:
        port = fabric.ports.find(place) if fabric else None
        far = alert.far_end if place == alert.culprit else None
        far = port.peer.place if isinstance(port, Port) and port.peer else far
        ends = [(end, end_facts(alert, fabric, end)) for end in (place, far)]
        # The work starts at the culprit, such as a module with two links, if its rack is known.
        ends.sort(
            key=lambda end: (
                not (end[0] and end[1].get("rack")),
                not (end[0] and end[0].device == alert.culprit.device),
            )
        )
        (near, near_facts), (far, far_facts) = ends
        fault = (members[place].fault if place in members else None) or alert
        yield Task(
            **_end("", near, near_facts),
            **_end("far_", far, far_facts),
            cable=near_facts.get("cable") or far_facts.get("cable"),
            fabric=alert.fabric,
            rank=rank,
            firing=firing,
            severity=alert.current_severity if fault is alert else fault.severity,
            kind=fault.kind,
            summary=fault.summary,
            action=fault.action,
            ticket=ticket,
            alert_id=alert.id,
        )


def end_facts(alert: Alert, fabric: Fabric | None, end: Place | None) -> Mapping[str, str]:
    """Return an end's parts and location as they are now, or else as the alert noted them."""
    found = fabric.ports.find(end) if fabric and end else None
    if isinstance(found, Port):
        return found.all_info | found.location
    noted = (each for each in alert.evidence if each.type == "end")
    return next(
        (e.details for e in noted if end and (e.device, e.port) == (end.device, end.port)), {}
    )


def _end(side: str, place: Place | None, facts: Mapping[str, str]) -> dict[str, Any]:
    fields = {name: facts.get(key, "").strip() or None for name, key in _FACTS.items()}
    fields |= {"device": place.device if place else None, "port": place.port if place else None}
    return {side + name: value for name, value in fields.items()}


def in_rack_order(tasks: list[Task]) -> list[Task]:
    def order(task: Task) -> tuple[Any, ...]:
        unit = task.unit and task.unit.strip("RUru ")  # people write 12, U12 or RU 12
        names = task.rack, unit, task.device, task.port
        return tuple((name is None, natural_order((name or "").casefold())) for name in names)

    return sorted(tasks, key=order)
