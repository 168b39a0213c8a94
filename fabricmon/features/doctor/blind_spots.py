"""Word the rules' blind spots for `doctor`, and find them in one round of readings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from fabricmon.detect.blind_spots import BlindSpot, Inputs, find_blind_spots, rules_off
from fabricmon.detect.engine import EngineSettings
from fabricmon.detect.registry import RULES
from fabricmon.fabric.health.overrides import apply_overrides
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import NOT_A_CABLE
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.fabric.words import some
from fabricmon.model.collector import Note
from fabricmon.model.reading import Reading
from fabricmon.util.group_by import group_by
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
_SATURATION_FIX = (
    "On a host, allow 64-bit counters with read and write access to /dev/infiniband/umad*. "
    "Otherwise clear the port's counters with `perfquery -R`."
)


def explain(spot: BlindSpot[Any]) -> tuple[str, str]:
    """Return the cause of a blind spot, and its fix."""
    if spot.how == "off":
        return "the config turns it off", "Look for `enabled` under `rules` and `overrides`."
    if spot.saturated:
        return f"{spot.saturated} is saturated", _SATURATION_FIX
    what, fix = spot.look_up(_FIXES)
    return f"no source gives {what}", fix


def rule_notes(readings: Sequence[Reading], settings: EngineSettings) -> Iterator[Note]:
    """Say which rules lack data. Ports with no link are left out, as most signals need one."""
    ends = [end for end in join_ports(readings) if end.port.info.get("role") not in NOT_A_CABLE]
    ends = [end for end in ends if end.port.state not in ("down", "admin_down")] or ends
    if not ends:
        yield Note("warning", "Every rule is blind: no port was read", _FIXES["state"][1])
        return
    with_subnet = {reading.fabric for reading in readings if reading.subnet}
    alike = group_by(ends, lambda end: _inputs(end, end.fabric in with_subnet, settings))
    spots = list(find_blind_spots(alike))
    for spot in spots:
        why, fix = explain(spot)
        everywhere = len(spot.ports) == spot.of_ports
        share = f"{len(spot.ports):,} of {counted(spot.of_ports, 'port')}"
        where = "" if everywhere else f" on {share} ({_names(spot.ports)})"
        level: Literal["warning", "info"] = (
            "warning" if everywhere and spot.how != "off" else "info"
        )
        yield Note(level, f"{spot.rule} is {spot.how}{where}: {why}", fix)
    if working := [rule.name for rule in RULES if all(rule.name != each.rule for each in spots)]:
        yield Note("ok", f"These have all that they need: {', '.join(working)}")


def _inputs(end: ReportedPort, subnet: bool, settings: EngineSettings) -> Inputs:
    """Return what either end of a link gives. A counter at its ceiling is of no use."""
    given, saturated = {"subnet"} if subnet else set(), set[str]()
    for port in (each.port for each in (end, end.far_end) if each):
        facts = {"state": port.state, "speed": port.speed_bps, "peer": port.peer}
        given |= {name for name, known in facts.items() if known}
        given |= port.values.keys() - {*port.saturated}
        saturated.update(port.saturated)
    if end.kind == "switch" and "rx_bytes" in end.port.values:
        given.add("switch")
    matching = (each for each in settings.overrides if each.match.covers(end))
    off = rules_off(apply_overrides(settings.rules, matching))
    port, on_host = end.port, end.kind == "host"
    is_copper = port.info.get("medium") == "copper"
    return Inputs(frozenset(given), frozenset(saturated), off, on_host, port.link_layer, is_copper)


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
            _SATURATION_FIX,
        )
    if not by_signal:
        yield Note("ok", "No counter is at its ceiling")


def _names(ends: Sequence[ReportedPort], most: int = 3) -> str:
    return some([Place(end.device, end.port.name) for end in ends], most)
