"""Check the cables against the cabling plan."""

from collections import defaultdict

from pydantic import Field

from fabricmon.detect import crossings
from fabricmon.fabric import words
from fabricmon.fabric.health.causes import advice
from fabricmon.fabric.intent import Cabling, Located, PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.spelling import LooseFinder
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.record.status import is_cable_seen
from fabricmon.features.audit.checks.base import FabricCheck, Outcome, Patterns, too_little
from fabricmon.features.audit.checks.dead_devices import add_dead_device
from fabricmon.features.audit.subject import Subject, is_linked
from fabricmon.util.text import counted


class CablingPlan(FabricCheck):
    """Fails miswired and missing links, and warns of links that are not in the plan."""

    ignore: Patterns = Field(default_factory=list)
    """Devices whose cables are left out, such as `mgmt-*`."""

    def run(self, subject: Subject) -> Outcome:
        fabric, cabling = subject.fabric, subject.fabric.intent.cabling
        if cabling is None or subject.plan is None:
            return too_little("No plan was given", "Give one with --plan, or as `topology.plan`")
        if not cabling.size:
            return too_little(
                f"The plan has no link for fabric {fabric.name}",
                "Check its `fabric` column against --fabric, and `cabling_plan.ignore`",
            )
        outcome = Outcome(notes=list(subject.plan.notes))
        miswired = _miswired(cabling, outcome)
        dark = [each for each in cabling.matched if not is_linked(fabric, each.ports[0])]
        dark += [each for each in cabling.unlinked if _is_dark(subject, each)]
        dead = _dead_devices(subject, cabling, dark)
        for place, links in dead.items():
            add_dead_device(outcome, place, counted(len(links), "planned link"))
        explained = {link for links in dead.values() for link in links}
        for each in dark:
            if each.link not in explained:
                _missing(each, outcome)
        unplanned = [port for port in cabling.unplanned if is_linked(fabric, port)]
        for port in unplanned:
            outcome.add(
                "warn",
                port,
                f"Unplanned: {words.link(port)}",
                expected="no link",
                actual=port.peer,
                fix=f"Add it to the plan, or take out the cable at {words.both_ends(port)}.",
            )
        unclear = [f"{_row(link)}: {why}" for link, why in cabling.unclear if link not in explained]
        outcome.cannot_judge("Planned links that are ambiguous, or out of sight", unclear)
        blind = [_row(each.link) for each in cabling.unlinked if not _is_dark(subject, each)]
        blind += [_row(each.link) for each in cabling.matched if not is_cable_seen(each.ports[0])]
        outcome.cannot_judge("Planned links that report no far end; turn LLDP on", blind)
        stale = [_row(each.link) for each in cabling.matched if not subject.is_fresh(each.ports[0])]
        outcome.cannot_judge("Planned links that are no longer reported", stale)
        missing = len(explained | {each.link for each in dark})
        counts = {"miswired": miswired, "missing": missing, "unplanned": len(unplanned)}
        text = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        outcome.summary = f"{counted(cabling.size, 'planned link')}: {text}"
        for word, count in counts.items():
            outcome.figure(f"{word.capitalize()} links", count)
        return outcome


def _miswired(cabling: Cabling, outcome: Outcome) -> int:
    for group in crossings.mistakes(cabling.miswired):
        for each in group:
            outcome.add(
                "fail",
                each.port,
                f"Miswired: {each.port} is cabled to {each.port.peer}, but "
                f"{_in_plan(each.link)} has {each.wanted}",
                expected=each.wanted,
                actual=each.port.peer,
                fix=crossings.remedy(each, group),
            )
    return len(cabling.miswired)


def _is_dark(subject: Subject, each: Located) -> bool:
    return not each.ports or not all(is_linked(subject.fabric, port) for port in each.ports)


def _dead_devices(
    subject: Subject, cabling: Cabling, dark: list[Located]
) -> dict[Place, list[PlannedLink]]:
    """Return the devices that have several planned links and none up, each with those links.

    A dump leaves out a dead device altogether, so devices are taken from the plan.
    """
    if not dark:
        return {}
    fabric, finder = subject.fabric, LooseFinder(subject.fabric.ports)

    def owner(place: Place) -> Device | str:
        return finder.find(place).device or place.device

    lit = [
        each.link for each in (*cabling.unlinked, *cabling.matched) if not _is_dark(subject, each)
    ]
    lit += [each.link for each in cabling.miswired]
    has_a_link = {place.device for link in lit for place in (link.a, link.b) if place}

    def is_dead(device: Device | str) -> bool:
        if isinstance(device, str):
            return device not in has_a_link
        return device.health == "down" or not any(is_linked(fabric, p) for p in device.ports)

    shown = {each.link for each in dark if not _shut_ends(each)}
    by_device: dict[Device | str, list[PlannedLink]] = defaultdict(list)
    for link in (*(e.link for e in dark if e.link in shown), *(e[0] for e in cabling.unclear)):
        for place in filter(None, (link.a, link.b)):
            by_device[owner(place)].append(link)
    dead: dict[Place, list[PlannedLink]] = {}
    # The hosts behind a dead switch have lost their links too. The larger device is the cause.
    for device in sorted(filter(is_dead, by_device), key=lambda device: -len(by_device[device])):
        if len(shown.intersection(by_device[device])) > 1:
            place = Place(device) if isinstance(device, str) else device.place
            dead[place] = by_device[device]
            shown.difference_update(by_device[device])
    return dead


def _shut_ends(each: Located) -> list[Port]:
    return [end for port in each.ports for end in port.ends if end.state == "admin_down"]


def _missing(each: Located, outcome: Outcome) -> None:
    link = each.link
    shut = _shut_ends(each)
    ends = " and ".join(map(words.located, each.ports)) or f"{link.a} and {link.b}"
    cable = f"cable {link.label}" if link.label else "the cable"
    fix = f"Connect or reseat {cable} at {ends}."
    outcome.add(
        "fail",
        each.ports[0] if each.ports else link.a,
        f"Missing: {_in_plan(link)} has {link.a} to {link.b or 'a patch panel'}",
        expected="a link",
        actual=f"{shut[0]} is shut down" if shut else "no link",
        fix=f"Enable {shut[0]}." if shut else advice(each.ports[0], fix) if each.ports else fix,
    )


def _in_plan(link: PlannedLink) -> str:
    return f"line {link.line} of the plan" if link.line else "the plan"


def _row(link: PlannedLink) -> str:
    return f"line {link.line}" if link.line else f"{link.a} to {link.b}"
