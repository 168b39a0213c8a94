"""A NIC on the leaf of another rail.

`fabric.rail_inference` finds them.
"""

from collections import defaultdict
from collections.abc import Iterator

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, either_end, observation
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.ports import Device
from fabricmon.fabric.rails import Misplaced
from fabricmon.model.settings import Seconds
from fabricmon.util.group_by import group_by


class Thresholds(RuleSettings):
    settle_for: Seconds = 90
    """How long the cabling must look wrong. Discovery and recabling both take a while."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    misplaced = [each for each in view.rails.misplaced if each.port.peer]
    if cabling := view.fabric.intent.cabling:  # a plan may cross the rails on purpose
        misplaced = [each for each in misplaced if each.port not in cabling.as_planned]
    for group in _mistakes(misplaced):
        ports = [each.port for each in group]
        if len(group) == 2 and _are_crossed(*group):
            summary = f"The cables of {ports[0]} and {ports[1]} are crossed"
            action = f"Swap the cables at {' and '.join(map(words.located, ports))}."
        else:
            verb = "are" if len(ports) > 1 else "is"
            summary = f"{words.some(ports)} {verb} cabled to the leaf of another rail"
            action = " ".join(map(_move, group[:8]))
        yield Finding(
            kind="miscabled",
            severity="warning",
            culprit=ports[0],
            also=[*ports[1:]],
            summary=summary,
            action=action,
            began_at=view.now,
            evidence=[_evidence(each) for each in group],
            inputs=either_end(ports, None),
            clear_after=0,
            wait=limits.settle_for,
        )


def _mistakes(misplaced: list[Misplaced]) -> list[list[Misplaced]]:
    """Group NICs into mistakes: the cables of one host, or a pair crossed between two hosts."""
    by_host = group_by(misplaced, lambda each: each.port.device)
    groups = [group for group in by_host.values() if len(group) > 1]
    waiting: dict[Device | None, list[list[Misplaced]]] = defaultdict(list)
    for [each] in (group for group in by_host.values() if len(group) == 1):
        partners = (g for g in waiting[each.belongs_on] if len(g) == 1 and _are_crossed(g[0], each))
        if pair := next(partners, None):
            pair.append(each)
        else:
            groups.append([each])
            waiting[each.port.peer.device if each.port.peer else None].append(groups[-1])
    return groups


def _are_crossed(one: Misplaced, other: Misplaced) -> bool:
    return one.rail in other.leaf_rails and other.rail in one.leaf_rails


def _move(each: Misplaced) -> str:
    leaf = each.belongs_on.name if each.belongs_on else f"a leaf of rail {each.rail}"
    return f"Move the cable of {words.located(each.port)} from {each.port.peer} to {leaf}."


def _evidence(each: Misplaced) -> Evidence:
    belongs = f"; it belongs on {each.belongs_on.name}" if each.belongs_on else ""
    return observation(
        each.port,
        f"{each.port} is on rail {each.rail}, but is cabled to {each.port.peer}, whose other "
        f"NICs are on rail {', '.join(each.leaf_rails)}{belongs}",
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "miscabled",
            "cabling",
            "A cable is on another rail's leaf, or not where the plan has it",
        ),
    ),
    needs=("peer",),
    slow=True,
)
