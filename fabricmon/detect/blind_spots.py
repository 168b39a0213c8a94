"""Find the ports that each rule cannot judge, because no source gives what the rule needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from fabricmon.detect.registry import RULES, AllThresholds
from fabricmon.detect.rule import Rule
from fabricmon.fabric.count.columns import RX_BYTES
from fabricmon.fabric.health.port_limits import PortLimits
from fabricmon.fabric.ports import UNKNOWN, UP, Port
from fabricmon.fabric.record.status import is_cable_seen
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.model.signals import SIGNALS

P = TypeVar("P")
How = Literal["blind", "partly blind", "off"]

_NEEDS = sorted({need for rule in RULES for need in rule.needs})


class Inputs(NamedTuple):
    """What the rules have to go on at a port. Most ports of a fleet are alike in this."""

    given: frozenset[str]  # as `Rule.needs` names them
    saturated: frozenset[str]
    rules_off: frozenset[str]
    on_host: bool
    link_layer: str | None
    is_copper: bool


@dataclass(frozen=True)
class BlindSpot(Generic[P]):
    rule: str
    how: How  # partly blind: it has only the link's state, although it needs more
    ports: list[P]
    of_ports: int  # that the rule applies to
    lacks: str  # the rule's first need, which may be a signal
    saturated: str | None = None  # the signal that is at its ceiling, if that is the cause

    def look_up(self, advice: Mapping[str, tuple[str, str]]) -> tuple[str, str]:
        """Return what is missing and its fix, from a table by need or by a signal's topic."""
        topic = SIGNALS[self.lacks].topic if self.lacks in SIGNALS else self.lacks
        return advice.get(self.lacks) or advice.get(topic, (self.lacks, ""))


def rules_off(thresholds: AllThresholds) -> frozenset[str]:
    return frozenset(rule.name for rule in RULES if not rule.sections(thresholds)[0].enabled)


def find_blind_spots(ports: Mapping[Inputs, Sequence[P]]) -> Iterator[BlindSpot[P]]:
    """Yield where each rule is off, or lacks its inputs."""
    for rule in RULES:
        kinds = [inputs for inputs in ports if _applies(rule, inputs)]
        if rule.needs[0] == "retries_exceeded":  # only a NIC sends requests
            kinds = [inputs for inputs in kinds if inputs.on_host] or kinds
        elif rule.needs[0] == "switch":
            kinds = [inputs for inputs in kinds if not inputs.on_host] or kinds
        total = sum(len(ports[inputs]) for inputs in kinds)
        found: dict[tuple[How, str | None], list[P]] = defaultdict(list)
        for inputs in kinds:
            if how := _judge(rule, inputs):
                full = None if how == "off" else min(inputs.saturated & {*rule.needs}, default=None)
                found[how, full] += ports[inputs]
        for (how, saturated), own in found.items():
            yield BlindSpot(rule.name, how, own, total, rule.needs[0], saturated)


def _applies(rule: Rule, inputs: Inputs) -> bool:
    if rule.needs[0] == "subnet":
        return inputs.link_layer == "infiniband"
    return not (rule.needs[0].startswith("optic_") and inputs.is_copper)


def _judge(rule: Rule, inputs: Inputs) -> How | None:
    if rule.name in inputs.rules_off:
        return "off"
    if not (seen := inputs.given.intersection(rule.needs)):
        return "blind"
    return "partly blind" if seen == {"state"} and rule.needs[0] != "state" else None


def fabric_inputs(
    fabric: Fabric, limits: PortLimits[AllThresholds], now: float = NEVER
) -> dict[Inputs, list[Port]]:
    """Group the watched ports by what either end of their link gives.

    Only data that is fresh at `now` counts; by default, all that there has been. Ports with no link
    are left out, as most signals need one.
    """
    table = fabric.table
    watched = table.is_cable & (table.heard > NEVER) & (table.fresh_until >= now)
    linked = watched & ((table.state <= UP) | (table.seen_up & (now == NEVER)))
    given, saturated = _inputs_by_row(fabric, watched, now)
    flags = np.concatenate([given | given[:, table.peer], saturated | saturated[:, table.peer]])
    packed = np.packbits(flags, axis=0).T.copy()
    alike: dict[tuple[object, ...], list[Port]] = defaultdict(list)
    groups = limits.by_row.tolist()
    for port in fabric.ports.at(np.flatnonzero(linked if linked.any() else watched).tolist()):
        row, medium = port.row, port.info.get("medium")
        alike[packed[row].tobytes(), groups[row], port.device.kind, port.link_layer, medium].append(
            port
        )
    found: dict[Inputs, list[Port]] = defaultdict(list)
    for ports in alike.values():
        port = ports[0]
        has, full = (
            frozenset(compress(_NEEDS, each)) for each in flags[:, port.row].reshape(2, -1)
        )
        on_host, is_copper = port.device.kind == "host", port.info.get("medium") == "copper"
        off = rules_off(limits.of(port))
        found[Inputs(has, full, off, on_host, port.link_layer, is_copper)] += ports
    return found


def _inputs_by_row(fabric: Fabric, watched: Array, now: float) -> tuple[Array, Array]:
    """Return, by need and port row, whether it is given, and whether it is saturated."""
    table, size = fabric.table, fabric.table.capacity
    given = {need: np.zeros(size, bool) for need in _NEEDS}
    saturated = {need: np.zeros(size, bool) for need in _NEEDS}
    given["state"] = watched & (table.state != UNKNOWN)
    given["speed"] = watched & (table.best_speed_bps > 0)
    given["peer"] = table.peer > 0
    presumed = (port for port in fabric.ports if "presumed_peer" in port.info)
    given["peer"][[end.row for p in presumed if not is_cable_seen(p) for end in p.ends]] = False
    given["subnet"][:] = any(each.fresh_until >= now for each in fabric.subnets.values())
    if traffic := fabric.counters.get(RX_BYTES):
        counted = traffic.read(size, lambda each, at: _is_fresh(each.fresh_until[at], now))
        given["switch"] = counted & ~table.on_host
    for column, counter in fabric.counters.items():
        if column.name in given:
            fresh = counter.read(size, lambda each, at: _is_fresh(each.fresh_until[at], now))
            full = counter.read(size, lambda each, at: each.saturated[at])
            given[column.name] |= fresh & ~full
            saturated[column.name] |= fresh & full
    for column, gauge in fabric.gauges.items():
        if column.name in given:
            given[column.name] |= _is_fresh(gauge.fresh_until, now)[gauge.slot_map(size)]
    return np.array([given[n] for n in _NEEDS]), np.array([saturated[n] for n in _NEEDS])


def _is_fresh(fresh_until: Array, now: float) -> Array:
    fresh: Array = (fresh_until > NEVER) & (fresh_until >= now)
    return fresh
