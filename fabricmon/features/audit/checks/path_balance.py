"""Check that load is even over a leaf's uplinks, and over parallel links to one switch."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from fabricmon.fabric import words
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array
from fabricmon.features.audit.checks.base import (
    FabricCheck,
    Outcome,
    not_applicable,
    rounded,
    too_little,
)
from fabricmon.features.audit.subject import Subject, is_linked
from fabricmon.model.settings import Share

STARVED = 0.1  # of the mean: routing has left the link out


class PathBalance(FabricCheck):
    """Fails a group with a link far above or below the mean. An idle group is not judged."""

    least_load: Share = 0.1
    """The share of line rate that the busiest link must carry for a group to be judged."""
    hashed: Annotated[float, Field(gt=1)] = 2
    """How far the busiest link may lie above the mean, where flows are hashed."""
    adaptive: Annotated[float, Field(gt=1)] = 1.25
    """The same for a switch that reports adaptive routing."""

    def run(self, subject: Subject) -> Outcome:
        usage, view = subject.usage, subject.view
        groups = dict(_groups(subject))
        unsteady = [leaf for leaf in _leaves(subject) if f"{leaf.name} uplinks" not in groups]
        if subject.is_one_switch:
            return not_applicable("The fabric is one switch")
        if not groups and not unsteady and len(subject.tiers.levels) > 1:
            return not_applicable("No leaf has more than one uplink")
        if not groups and not unsteady:
            return too_little("No leaf's uplinks are known", "Watch the switches, and turn LLDP on")
        if usage is None:
            return too_little(
                "No traffic was measured", "Audit a daemon or a recording, under load"
            )
        sent = usage.rate("tx_bytes")
        sent = np.where(np.isnan(sent), view.far(usage.rate("rx_bytes")), sent)
        load = 8 * sent / view.speed_bps
        outcome, unevenness, idle = Outcome(), {}, []
        for name, ports in groups.items():
            loads = load[[port.row for port in ports]]
            if np.isnan(loads).any() or loads.max() < self.least_load:
                idle += [name] if name.endswith("uplinks") else []
                continue
            unevenness[name] = float(loads.max() / loads.mean())
            _judge(subject, name, ports, loads, outcome)
        why = f"Leaves whose uplinks are not counted, or carried under {self.least_load:.0%}"
        outcome.cannot_judge(why, idle)
        outcome.cannot_judge("Leaves whose uplinks went down in the window", unsteady)
        outcome.summary = (
            f"{len(outcome.findings):,} of {len(unevenness):,} loaded groups are uneven"
        )
        if unevenness:
            worst = rounded(max(unevenness.values()))
            outcome.figure("Busiest link over the mean, at worst", worst, "x")
            limit = max(_limit(subject, groups[name][0].device) for name in unevenness)
            outcome.bars("Busiest link over the mean", "x", unevenness, limit)
        elif not outcome.unjudged:
            outcome.cannot_judge("No parallel links carried enough traffic")
        return outcome


def _leaves(subject: Subject) -> list[Device]:
    """Return the compute leaves that have several uplinks."""
    tiers = subject.tiers
    leaves = (s for s, number in tiers.number.items() if number == 1 and s not in tiers.service)
    return [leaf for leaf in leaves if len(tiers.uplinks(leaf)) > 1]


def _groups(subject: Subject) -> Iterator[tuple[str, list[Port]]]:
    """Yield the groups of links that routing should load evenly, less any that went down."""
    tiers, table = subject.tiers, subject.fabric.table
    start = subject.usage.start if subject.usage else np.inf

    def steady(ports: list[Port]) -> list[Port]:
        return [
            port
            for port in ports
            if is_linked(subject.fabric, port)
            and not any(table.training_until[end.row] > start for end in port.ends)
        ]

    for switch, number in tiers.number.items():
        if number == 1:
            uplinks = steady(tiers.uplinks(switch))
            if len(uplinks) > 1 and switch not in tiers.service:
                yield f"{switch.name} uplinks", uplinks
            continue
        below: dict[str, list[Port]] = defaultdict(list)
        for port in steady(tiers.downlinks(switch)):
            below[port.peer.device.name if port.peer else ""].append(port)
        yield from (
            (f"{switch.name} links to {n}", ports) for n, ports in below.items() if len(ports) > 1
        )


def _limit(subject: Subject, switch: Device) -> float:
    limits = subject.criteria.path_balance
    return limits.adaptive if switch.info.get("adaptive_routing") == "on" else limits.hashed


def _judge(subject: Subject, name: str, ports: list[Port], loads: Array, outcome: Outcome) -> None:
    switch, mean = ports[0].device, loads.mean()
    limit, hot, cold = _limit(subject, switch), int(loads.argmax()), int(loads.argmin())
    if loads[hot] > limit * mean:
        at, expected = hot, f"at most {limit:g} times the mean"
    elif loads[cold] < STARVED * mean:
        at, expected = cold, f"at least {STARVED:g} times the mean"
    else:
        return
    if switch.info.get("adaptive_routing") == "on":
        fix = "Check that adaptive routing covers these ports, and the jobs' service level."
    elif ports[0].link_layer == "infiniband":
        fix = "Turn adaptive routing on, and use a fat-tree routing engine."
    else:
        fix = (
            "Hash on the UDP source port with a seed for each switch, use more queue pairs "
            "(NCCL_IB_QPS_PER_CONNECTION), or turn adaptive routing on."
        )
    shares = words.some([f"{load:.0%}" for load in sorted(loads, reverse=True)], most=8)
    outcome.add(
        "fail",
        ports[at],
        f"{name} are loaded unevenly: {shares} of line rate",
        expected=expected,
        actual=f"{loads[at] / mean:.2f} times",
        fix=fix,
    )
