"""Counts what each exporter has covered, and finds the rules that lack their inputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from fabricmon.detect.engine import Engine
from fabricmon.detect.registry import RULES
from fabricmon.detect.rule import Rule
from fabricmon.fabric.ports import UNKNOWN, Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.backtest.guide import is_exact
from fabricmon.model.signals import SIGNALS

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
        "cabling",
        "Run infiniband_exporter with --collector.switch, or subscribe gnmic to /lldp.",
    ),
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

    def __init__(self, engine: Engine, planned_cabling: bool) -> None:
        """With `planned_cabling`, the peers are a plan's, and so cannot show a wrong cable."""
        self._rules = [rule for rule in RULES if getattr(engine.settings.rules, rule.name).enabled]
        self._inputs: list[set[str]] = []
        for fabric in engine.fabrics:
            own = {port: set(_inputs(fabric, port)) for port in fabric.ports if port.observed}
            cables = (port for port in own if fabric.table.is_cable[port.row])
            self._inputs += [set().union(*(own.get(end, ()) for end in p.ends)) for p in cables]
        for inputs in self._inputs if planned_cabling else ():
            inputs.discard("peer")

    @property
    def ports(self) -> int:
        return len(self._inputs)

    def blind_rules(self) -> list[BlindRule]:
        found = []
        for rule in self._rules:
            if ports := sum(inputs.isdisjoint(rule.needs) for inputs in self._inputs):
                need = rule.needs[0]
                topic = SIGNALS[need].topic if need in SIGNALS else need
                lacks, fix = _FIXES.get(need) or _FIXES.get(topic, (need, "Add a mapping for it."))
                found.append(BlindRule(rule.name, ports, lacks, fix))
        return sorted(found, key=lambda each: -each.ports)

    def weakened_rules(self) -> list[str]:
        """Name the rules that read what always moves, and may miss a fault within a step."""
        present = set().union(*self._inputs)
        return [rule.name for rule in self._rules if not _are_exact(rule, present)]


def _are_exact(rule: Rule, present: Iterable[str]) -> bool:
    return all(map(is_exact, set(rule.needs).intersection(present)))


def _inputs(fabric: Fabric, port: Port) -> Iterator[str]:
    table = fabric.table
    facts = {
        "state": table.state[port.row] != UNKNOWN,
        # A link that has never been up has no speed, and lacks nothing.
        "speed": table.best_speed_bps[port.row] > 0 or port.state in ("down", "admin_down"),
        "peer": port.peer or port.state in ("down", "admin_down"),
        "subnet": fabric.subnets,
    }
    yield from (name for name, known in facts.items() if known)
    for column, counter in fabric.counters.items():
        if (slot := counter.slot(port.row)) and not counter.saturated[slot]:
            yield column.name
    yield from (column.name for column, gauge in fabric.gauges.items() if gauge.slot(port.row))
