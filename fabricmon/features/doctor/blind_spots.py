"""Find the ports that each rule cannot judge, from one round of readings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from fabricmon.detect.registry import RULES
from fabricmon.detect.rule import Rule
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import NOT_A_CABLE
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.fabric.words import some
from fabricmon.model.collector import Note
from fabricmon.model.reading import Reading
from fabricmon.model.settings import Settings
from fabricmon.model.signals import SIGNALS
from fabricmon.util.text import counted

_SWITCHES = "watch the switches with the ib_fabric, ufm, snmp or gnmi collector"
# By a rule's first need, or its topic: what is missing, and where it would come from.
_FIXES = {
    "state": ("link state", f"Run the rdma or ethtool collector, or {_SWITCHES}."),
    "speed": ("link speed", f"Some virtual NICs have none; {_SWITCHES}."),
    "peer": ("neighbours", f"On Ethernet, install lldpd; or {_SWITCHES}."),
    "subnet": (
        "the state of the subnet manager",
        "On InfiniBand, turn on the ib_fabric collector on one node.",
    ),
    "error": ("error counters", f"Run the rdma and ethtool collectors, or {_SWITCHES}."),
    "retries_exceeded": (
        "counts of failed RDMA requests",
        "Run the rdma collector on the hosts. Some drivers, and older ones, have no such counter.",
    ),
    "congestion": (
        "pause or transmit-wait counters",
        f"On RoCE, run the ethtool collector in the host's network namespace; or {_SWITCHES}.",
    ),
    "switch": ("the traffic of switches", f"To get it, {_SWITCHES}."),
    "optic": (
        "light levels",
        "Run the optics collector, with mlxlink as root or with ethtool and CAP_NET_ADMIN.",
    ),
}


def rule_notes(readings: Sequence[Reading], thresholds: Settings) -> Iterator[Note]:
    """Say which rules lack data. Ports with no link are left out, as most signals need one."""
    ends = [end for end in join_ports(readings) if end.port.info.get("role") not in NOT_A_CABLE]
    ends = [end for end in ends if end.port.state not in ("down", "admin_down")] or ends
    if not ends:
        yield Note("warning", "Every rule is blind: no port was read", _FIXES["state"][1])
        return
    with_subnet = {reading.fabric for reading in readings if reading.subnet}
    inputs = {end: _inputs(end, end.fabric in with_subnet) for end in ends}
    named = {(end.fabric, peer.device, peer.port) for end in ends if (peer := end.port.peer)}
    for end in (end for end in ends if (end.fabric, end.device, end.port.name) in named):
        inputs[end].add("peer")  # one end's word is enough
    working = []
    for rule in RULES:
        if not getattr(thresholds, rule.name).enabled:
            yield Note("info", f"{rule.name} is off", f"Remove rules.{rule.name}.enabled.")
        elif notes := list(_blind_spots(rule, inputs)):
            yield from notes
        else:
            working.append(rule.name)
    if working:
        yield Note("ok", f"These have all that they need: {', '.join(working)}")


def _blind_spots(rule: Rule, inputs: Mapping[ReportedPort, set[str]]) -> Iterator[Note]:
    """Say where a rule has no input, or only the link's state although it needs more."""
    ends = [end for end in inputs if _applies(rule, end)]
    if rule.needs[0] == "retries_exceeded":  # only a NIC sends requests
        ends = [end for end in ends if end.kind == "host"] or ends
    if rule.needs[0] == "switch":
        ends = [end for end in ends if end.kind == "switch"] or ends
    seen = {end: inputs[end].intersection(rule.needs) for end in ends}
    if unseen := [end for end in ends if not seen[end]]:
        yield _blind(rule, "blind", unseen, len(ends))
    if rule.needs[0] != "state" and (partly := [end for end in ends if seen[end] == {"state"}]):
        yield _blind(rule, "partly blind", partly, len(ends))


def _applies(rule: Rule, end: ReportedPort) -> bool:
    if rule.needs[0] == "subnet":
        return end.port.link_layer == "infiniband"
    return not (rule.needs[0].startswith("optic_") and end.port.info.get("medium") == "copper")


def _inputs(end: ReportedPort, subnet: bool) -> set[str]:
    """Return the inputs that a port gives. A counter at its ceiling is of no use."""
    port = end.port
    facts = {"state": port.state, "speed": port.speed_bps, "peer": port.peer, "subnet": subnet}
    facts["switch"] = end.kind == "switch" and "rx_bytes" in port.values
    return {name for name, known in facts.items() if known} | port.values.keys() - {*port.saturated}


def _blind(rule: Rule, how: str, unseen: Sequence[ReportedPort], ports: int) -> Note:
    need = rule.needs[0]
    topic = SIGNALS[need].topic if need in SIGNALS else need
    what, fix = _FIXES.get(need) or _FIXES.get(topic, (need, ""))
    why = f"no source gives {what}"
    full = [sorted(set(rule.needs).intersection(end.port.saturated)) for end in unseen]
    if all(full):
        why, fix = f"{full[0][0]} is saturated", "See the counters below."
    if len(unseen) == ports:
        return Note("warning", f"{rule.name} is {how}: {why}", fix)
    where = f"{len(unseen):,} of {counted(ports, 'port')} ({_names(unseen)})"
    return Note("info", f"{rule.name} is {how} on {where}: {why}", fix)


def saturation_notes(readings: Sequence[Reading]) -> Iterator[Note]:
    """List the counters at their ceilings, unless another source has them in 64 bits."""
    by_signal: dict[str, list[ReportedPort]] = defaultdict(list)
    for end in join_ports(readings):
        for signal in end.saturated:
            by_signal[signal].append(end)
    for signal, ends in sorted(by_signal.items()):
        yield Note(
            "warning",
            f"{signal} is saturated on {_names(ends, 8)}: it stands at its ceiling, so what "
            "happens next is unknown",
            "On a host, allow 64-bit counters with read and write access to "
            "/dev/infiniband/umad*. Otherwise clear the port's counters with `perfquery -R`.",
        )
    if not by_signal:
        yield Note("ok", "No counter is at its ceiling")


def _names(ends: Sequence[ReportedPort], most: int = 3) -> str:
    return some([Place(end.device, end.port.name) for end in ends], most)
