"""Counts what each exporter has covered, and finds the rules that lack their inputs."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from fabricmon.detect.blind_spots import Inputs, fabric_inputs, find_blind_spots
from fabricmon.detect.engine import Engine
from fabricmon.detect.registry import RULES
from fabricmon.detect.rule import Rule
from fabricmon.fabric.ports import Port
from fabricmon.features.backtest.guide import is_exact
from fabricmon.util.group_by import group_by

_ETHTOOL = "start node_exporter with --collector.ethtool, or run rdma_exporter"
# By a rule's first need, or its topic: what is missing, and where it would come from.
_FIXES = {
    "state": (
        "link state",
        "Start node_exporter with --collector.infiniband, add ifOperStatus to snmp_exporter's "
        "module, or set strings-as-labels in gnmic.",
    ),
    "speed": (
        "link speed",
        "Start node_exporter with --collector.infiniband and --collector.netclass, add ifHighSpeed "
        "to snmp_exporter's module, or set strings-as-labels in gnmic.",
    ),
    "peer": (
        "the real cabling",
        "Run infiniband_exporter with --collector.switch, or subscribe gnmic to /lldp.",
    ),
    "switch": ("the traffic of switches", "Use snmp_exporter's if_mib, or gnmic."),
    "subnet": ("the subnet manager's state", "No exporter has it; the ib_fabric collector does."),
    "error": ("error counters", f"On RoCE, {_ETHTOOL}. For switches, use snmp_exporter's if_mib."),
    "retries_exceeded": ("failed RDMA requests", "Run rdma_exporter; node_exporter lacks them."),
    "congestion": ("pause or transmit-wait counters", f"On RoCE, {_ETHTOOL}."),
    "optic": ("light levels", "Add a mapping for your exporter of optics, or run an agent."),
}


class Source(Struct):
    """What one exporter has covered."""

    exporter: str
    hosts: int
    switches: int
    ports: int
    scrape_seconds: float | None


class BlindRule(Struct):
    rule: str
    ports: int  # on which it has no input
    lacks: str
    fix: str


@dataclass
class _Seen:
    devices: set[tuple[str, str, str | None]] = field(default_factory=set)
    ports: int = 0


def count_sources(engine: Engine, intervals: dict[str, float]) -> list[Source]:
    seen: dict[str, _Seen] = defaultdict(_Seen)
    for fabric in engine.fabrics:
        for device in fabric.ports.devices:
            for name, source in device.sources.items():
                for feed in source.feeds.values():
                    owner = feed.port.device
                    seen[name].devices.add((fabric.name, owner.name, owner.kind))
                seen[name].ports += len(source.feeds)
    sources = []
    for name, each in sorted(seen.items()):
        hosts = sum(kind == "host" for *_, kind in each.devices)
        sources.append(
            Source(name, hosts, len(each.devices) - hosts, each.ports, intervals.get(name))
        )
    return sources


class Sight:
    """Which inputs each watched link has had, from either of its ends."""

    def __init__(self, engine: Engine) -> None:
        self._ports: dict[Inputs, list[Port]] = defaultdict(list)
        for fabric in engine.fabrics:
            for inputs, ports in fabric_inputs(fabric, engine.settings.limits_for(fabric)).items():
                self._ports[inputs] += ports

    def blind_rules(self) -> list[BlindRule]:
        spots = (spot for spot in find_blind_spots(self._ports) if spot.how == "blind")
        found = [
            BlindRule(rule, sum(len(spot.ports) for spot in own), *own[0].look_up(_FIXES))
            for rule, own in group_by(spots, lambda spot: spot.rule).items()
        ]
        return sorted(found, key=lambda each: -each.ports)

    def weakened_rules(self) -> list[str]:
        """Name the rules that read what always moves, and may miss a fault within a step."""
        return [
            rule.name for rule in RULES if any(_is_weakened(rule, inputs) for inputs in self._ports)
        ]


def _is_weakened(rule: Rule, inputs: Inputs) -> bool:
    read = inputs.given.intersection(rule.needs)
    return rule.name not in inputs.rules_off and not all(map(is_exact, read))
