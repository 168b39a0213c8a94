"""Which rules can see which ports, going by one round of readings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from fabricmon.detect.registry import RULES
from fabricmon.detect.rule import Rule
from fabricmon.fabric.ports import NOT_A_CABLE
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.fabric.words import count, some
from fabricmon.model.collector import Note
from fabricmon.model.reading import Reading
from fabricmon.model.settings import Settings
from fabricmon.model.signals import SIGNALS

_SWITCHES = "watch the switches with the ib_fabric, ufm, snmp or gnmi collector"
# By a rule's first need, or its topic: what is missing, and where it would come from.
_CURES = {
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
    "optic": (
        "light levels",
        "Run the optics collector, with mlxlink as root or with ethtool and CAP_NET_ADMIN.",
    ),
}


def rule_notes(readings: Sequence[Reading], thresholds: Settings) -> Iterator[Note]:
    """Ports with no link are left out, since most signals come only with one."""
    rows = [row for row in join_ports(readings) if row.port.info.get("role") not in NOT_A_CABLE]
    rows = [row for row in rows if row.port.state not in ("down", "admin_down")] or rows
    if not rows:
        yield Note("warning", "Every rule is blind: no port was read", _CURES["state"][1])
        return
    with_subnet = {reading.fabric for reading in readings if reading.subnet}
    offers = {row: _offers(row, row.fabric in with_subnet) for row in rows}
    named = {(row.fabric, peer.device, peer.port) for row in rows if (peer := row.port.peer)}
    for row in (row for row in rows if (row.fabric, row.device, row.port.name) in named):
        offers[row].add("peer")  # one end's word is enough
    sighted = []
    for rule in RULES:
        if not getattr(thresholds, rule.name).enabled:
            yield Note("info", f"{rule.name} is off", f"Remove rules.{rule.name}.enabled.")
        elif notes := list(_blind_spots(rule, offers)):
            yield from notes
        else:
            sighted.append(rule.name)
    if sighted:
        yield Note("ok", f"These have all that they need: {', '.join(sighted)}")


def _blind_spots(rule: Rule, offers: Mapping[ReportedPort, set[str]]) -> Iterator[Note]:
    """Where a rule needs more than a link's state, the state alone is only its last resort."""
    rows = [row for row in offers if _applies(rule, row)]
    if rule.needs[0] == "retries_exceeded":  # only a NIC sends requests
        rows = [row for row in rows if row.kind == "host"] or rows
    seen = {row: offers[row].intersection(rule.needs) for row in rows}
    if unseen := [row for row in rows if not seen[row]]:
        yield _blind(rule, "blind", unseen, len(rows))
    if rule.needs[0] != "state" and (dim := [row for row in rows if seen[row] == {"state"}]):
        yield _blind(rule, "partly blind", dim, len(rows))


def _applies(rule: Rule, row: ReportedPort) -> bool:
    if rule.needs[0] == "subnet":
        return row.port.link_layer == "infiniband"
    return not (rule.needs[0].startswith("optic_") and row.port.info.get("medium") == "copper")


def _offers(row: ReportedPort, subnet: bool) -> set[str]:
    """A counter at its ceiling can no longer show anything."""
    port = row.port
    facts = {"state": port.state, "speed": port.speed_bps, "peer": port.peer, "subnet": subnet}
    return {name for name, known in facts.items() if known} | port.values.keys() - {*port.saturated}


def _blind(rule: Rule, how: str, unseen: Sequence[ReportedPort], ports: int) -> Note:
    need = rule.needs[0]
    topic = SIGNALS[need].topic if need in SIGNALS else need
    what, cure = _CURES.get(need) or _CURES.get(topic, (need, ""))
    why = f"no source gives {what}"
    full = [sorted(set(rule.needs).intersection(row.port.saturated)) for row in unseen]
    if all(full):
        why, cure = f"{full[0][0]} is saturated", "See the counters below."
    if len(unseen) == ports:
        return Note("warning", f"{rule.name} is {how}: {why}", cure)
    where = f"{len(unseen):,} of {count(ports, 'port')} ({_names(unseen)})"
    return Note("info", f"{rule.name} is {how} on {where}: {why}", cure)


def saturation_notes(readings: Sequence[Reading]) -> Iterator[Note]:
    """A counter that another source has in 64 bits is not among them."""
    by_signal: dict[str, list[ReportedPort]] = defaultdict(list)
    for row in join_ports(readings):
        for signal in row.port.saturated:
            by_signal[signal].append(row)
    for signal, rows in sorted(by_signal.items()):
        yield Note(
            "warning",
            f"{signal} is saturated on {_names(rows, 8)}: it stands at its ceiling, so what "
            "happens next is unknown",
            "On a host, allow 64-bit counters with read and write access to "
            "/dev/infiniband/umad*. Otherwise clear the port's counters with `perfquery -R`.",
        )
    if not by_signal:
        yield Note("ok", "No counter is at its ceiling")


def _names(rows: Sequence[ReportedPort], most: int = 3) -> str:
    return some([f"{row.device} {row.port.name}" for row in rows], most)
