"""Recognise a plan's form and read it."""

from pathlib import Path

from fabricmon.collect.saved_output import known_formats
from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.cable_list import read_table
from fabricmon.fabric.plans.dot import is_dot, read_dot
from fabricmon.fabric.plans.plan import MAX_BYTES, Plan, Problems, without_repeats
from fabricmon.model.errors import InputError
from fabricmon.util.files import check_lines, read_text

_DUMPS = ("ibnetdiscover", "iblinkinfo")


def read_plan(path: Path) -> Plan:
    return parse_plan(read_text(path, MAX_BYTES), str(path))


def parse_plan(text: str, name: str) -> Plan:
    check_lines(text, name)
    problems = Problems(name)
    plan = read_dot(text, problems) if is_dot(text) else _read_dump(text, name)
    plan = plan or read_table(text, problems)
    plan.links = without_repeats(plan.links, problems)
    problems.stop_if_any()
    if not plan.links:
        raise InputError("; ".join([f"{name}: holds no link", *plan.notes]))
    return plan


def _read_dump(text: str, name: str) -> Plan | None:
    saved = next((f for f in known_formats() if f.name in _DUMPS and f.recognise(text)), None)
    if saved is None:
        return None
    parsed = saved.parse(text)
    links = [
        PlannedLink(Place(r.device, p.name), Place(p.peer.device, p.peer.port), 0, p.speed_bps)
        for r in parsed.readings
        for p in r.ports
        if p.peer
    ]
    unread = [number for number, line in parsed.skipped if line.startswith("[")]
    notes = [f"line {number} of the plan could not be read" for number in unread[:5]]
    return Plan(name, links, notes=parsed.warnings + parsed.unread + notes)
