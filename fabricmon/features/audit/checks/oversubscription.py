"""Check each switch's and tier's ratio of downlink to uplink capacity."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from fabricmon.fabric import words
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.tiers import Tiers
from fabricmon.features.audit.checks.base import (
    FabricCheck,
    Outcome,
    Positive,
    not_applicable,
    rounded,
    too_little,
)
from fabricmon.features.audit.checks.dead_devices import add_dead_device, dead_end
from fabricmon.features.audit.report import AuditTable, Cell
from fabricmon.features.audit.subject import Subject, is_linked
from fabricmon.model.settings import type_name
from fabricmon.util.quantities import parse_ratio, ratio_text
from fabricmon.util.text import counted

ROUNDING = 1.01
MIN_SAME_MODEL = 2


@dataclass(frozen=True)
class Capacity:
    switch: Device
    down_bps: float
    up_bps: float
    uplinks: list[Port]  # those that work
    lost: list[Port]

    @cached_property
    def above(self) -> Counter[Device]:
        return Counter(port.peer.device for port in self.uplinks if port.peer)

    @property
    def ratio(self) -> float:
        return self.down_bps / self.up_bps if self.up_bps else np.inf


Ratio = Annotated[
    Positive, BeforeValidator(parse_ratio, json_schema_input_type=float | str), type_name("ratio")
]


class Oversubscription(FabricCheck):
    """Fails a switch over the stated ratio, or warns of over 1:1 and of missing uplinks."""

    leaf: Ratio | None = None
    """Downlink to uplink capacity of each leaf, as `2:1`. Unstated, more than 1:1 only warns."""
    spine: Ratio | None = None
    """The same for each tier above the leaves that has uplinks."""

    def run(self, subject: Subject) -> Outcome:
        tiers = subject.tiers
        if len(tiers.levels) < 2:
            if subject.is_one_switch:
                return not_applicable("The fabric is one switch")
            return too_little(
                "No link between a leaf and a spine is known",
                "Give an ibnetdiscover dump, or watch the switches and turn LLDP on",
            )
        outcome, summaries, left_out = Outcome(), [], _side_leaves(tiers)
        for number, level in enumerate(tiers.levels[:-1], 1):
            dead = [switch for switch in level if switch.health == "down"]
            for switch in dead:
                links = [*tiers.uplinks(switch), *tiers.downlinks(switch)]
                add_dead_device(outcome, switch.place, counted(len(links), "link"))
            switches = [switch for switch in level if switch not in left_out and switch not in dead]
            capacities = {switch: _capacity(subject, switch) for switch in switches}
            unknown = [switch for switch, capacity in capacities.items() if capacity is None]
            outcome.cannot_judge(
                "Switches that are not watched, or whose links are not all known", unknown
            )
            if known := [capacity for capacity in capacities.values() if capacity]:
                summaries.append(_judge_tier(subject, number, known, outcome))
        if left_out:
            names = words.some(sorted(switch.name for switch in left_out))
            outcome.notes.append(f"Leaves with no compute NIC are left out: {names}")
        outcome.summary = "; ".join(summaries) or "No switch's links are all known"
        return outcome


def _side_leaves(tiers: Tiers) -> set[Device]:
    """Return the leaves without hosts, and management leaves with their own uplink count."""
    usual = {len(tiers.uplinks(leaf)) for leaf in tiers.levels[0] if leaf not in tiers.service}
    return {
        s for s in tiers.service if not tiers.downlinks(s) or len(tiers.uplinks(s)) not in usual
    }


def _capacity(subject: Subject, switch: Device) -> Capacity | None:
    fabric, speed = subject.fabric, subject.view.speed_bps
    uplinks = subject.tiers.uplinks(switch)
    working = [port for port in uplinks if is_linked(fabric, port)]
    down = [port for port in subject.tiers.downlinks(switch) if is_linked(fabric, port)]
    down_bps, up_bps = (float(speed[[port.row for port in side]].sum()) for side in (down, working))
    watched = switch.observed and any(subject.view.fresh[port.row] for port in switch.ports)
    if not watched or np.isnan(down_bps + up_bps) or not subject.tiers.downlinks(switch):
        return None
    return Capacity(switch, down_bps, up_bps, working, [p for p in uplinks if p not in working])


def _judge_tier(subject: Subject, number: int, capacities: list[Capacity], outcome: Outcome) -> str:
    criteria = subject.criteria.oversubscription
    stated = criteria.leaf if number == 1 else criteria.spine
    name = {1: "Leaves", 2: "Spines"}.get(number, f"Tier {number}")
    capacities.sort(key=lambda each: -each.ratio)
    usual = _usual_uplinks(capacities)
    up_bps = sum(each.up_bps for each in capacities)
    ratio = sum(each.down_bps for each in capacities) / up_bps if up_bps else np.inf
    limit = stated or 1.0
    for each in capacities:
        # Unless a ratio is stated, the switches above the leaves are judged by their sum.
        over = (number == 1 or bool(stated)) and each.ratio > limit * ROUNDING
        _judge_switch(each, capacities, usual.get(each.switch), over, stated, outcome)
    if number > 1 and not stated and ratio > limit * ROUNDING:
        outcome.add(
            "warn",
            None,
            f"{name} are oversubscribed {_text(ratio)}",
            expected=ratio_text(limit),
            actual=_text(ratio),
            fix="Add uplinks, or state the intended ratio as `oversubscription.spine`.",
        )
    _describe(name, capacities, ratio, limit, outcome)
    return f"{name} {_text(ratio)}, at worst {_text(capacities[0].ratio)}"


def _usual_uplinks(capacities: list[Capacity]) -> dict[Device, int]:
    """Return the usual number of uplinks of each switch's model, where that applies to it."""
    by_model: dict[str | None, list[Capacity]] = defaultdict(list)
    for each in capacities:
        by_model[each.switch.info.get("model")].append(each)
    usual: dict[Device, int] = {}
    for alike in by_model.values():
        counts = Counter(len(each.uplinks) + len(each.lost) for each in alike)
        count, having = max(counts.items(), key=lambda item: item[::-1])
        if having >= MIN_SAME_MODEL and 2 * having >= len(alike):
            # Half as many uplinks, for half as many hosts, is a design and not a loss.
            usual |= {e.switch: count for e in alike if 2 * len(e.uplinks) > count or e.ratio > 1}
    return usual


def _judge_switch(
    each: Capacity,
    tier: list[Capacity],
    usual: int | None,
    over: bool,
    stated: float | None,
    outcome: Outcome,
) -> None:
    have = len(each.uplinks)
    should = max(usual or 0, have + len(each.lost))
    if not over and have >= should:
        return
    problems, expected, actual = [], [], []
    fix = "Add uplinks or move hosts off it" + ("." if stated else ", or state the intended ratio.")
    if have < should:
        problems.append(f"lacks {counted(should - have, 'uplink')}")
        expected.append(counted(should, "uplink"))
        actual.append(counted(have, "uplink"))
        fix = _restore(each, tier)
    if over:
        problems.append(f"is oversubscribed {_text(each.ratio)}" if have else "reaches no spine")
        expected.append(ratio_text(stated or 1))
        actual.append(_text(each.ratio))
    outcome.add(
        "fail" if (over and stated) or not have else "warn",
        each.switch,
        f"{each.switch.name} {' and '.join(problems)}",
        expected=", ".join(expected),
        actual=", ".join(actual),
        fix=fix,
    )


def _restore(each: Capacity, tier: list[Capacity]) -> str:
    if each.lost:
        lost = (dead.name if (dead := dead_end(port)) else words.link(port) for port in each.lost)
        return f"Bring back {words.some(list(dict.fromkeys(lost)))}."
    own = each.above
    others = (other.above for other in tier if len(other.uplinks) > len(each.uplinks))
    most_similar = max(others, key=lambda above: len(above.keys() & own.keys()), default=own)
    lacking = sorted(switch.name for switch in most_similar - own)
    if lacking and not own - most_similar:
        return f"Connect or reseat its link to {words.some(lacking)}, as its neighbours have."
    return "Connect or reseat its missing uplinks; a cabling plan would name them."


def _describe(
    name: str, capacities: list[Capacity], ratio: float, limit: float, outcome: Outcome
) -> None:
    finite = {each.switch.name: each.ratio for each in capacities if each.up_bps}
    if finite:
        for label, value in (("ratio", ratio), ("worst ratio", max(finite.values()))):
            outcome.figure(f"{name}: {label}", rounded(value), ":1")
    outcome.bars(f"{name}: highest ratios", ":1", finite, limit)
    rows: list[list[Cell]] = [
        [
            each.switch.name,
            each.down_bps / 1e9,
            each.up_bps / 1e9,
            len(each.uplinks),
            rounded(each.ratio) if each.up_bps else None,
        ]
        for each in capacities
    ]
    columns = ["Switch", "Down, Gb/s", "Up, Gb/s", "Uplinks", "Ratio"]
    outcome.tables.append(AuditTable(title=name, columns=columns, rows=rows))


def _text(ratio: float) -> str:
    return ratio_text(ratio) if np.isfinite(ratio) else "with no uplink"
