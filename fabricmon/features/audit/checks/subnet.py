"""Check an InfiniBand subnet's managers, partition keys and SHARP nodes."""

import re
from collections import Counter, defaultdict
from typing import Annotated, Literal

from pydantic import Field

from fabricmon.detect.drift import MAJORITY
from fabricmon.fabric import words
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import SubnetState
from fabricmon.features.audit.checks.base import FabricCheck, Outcome, not_applicable, too_little
from fabricmon.features.audit.checks.lossless_config import add_drift
from fabricmon.features.audit.subject import Subject
from fabricmon.util.text import counted

FULL_MEMBER = 0x8000
DEFAULT_PARTITION = 0x7FFF
_PARTITIONS = "the subnet manager's partition config"


class SubnetCheck(FabricCheck):
    """Fails without one master and a standby, or if a NIC has the wrong partition keys."""

    standby: bool = True
    """Whether a standby manager is required."""
    pkeys: list[Annotated[str, Field(pattern=r"^0[xX][0-9a-fA-F]{1,4}$")]] = Field(
        default_factory=list
    )
    """Partition keys that every compute NIC must hold, as `0x8001`."""
    sharp: Literal["auto"] | bool = "auto"
    """Whether each switch needs a SHARP node. `auto` expects one where most of its model have."""

    def run(self, subject: Subject) -> Outcome:
        if not subject.link_layers:
            return too_little(
                "No port reports its link layer", "Give InfiniBand output, or audit a daemon"
            )
        if "infiniband" not in subject.link_layers:
            return not_applicable("The fabric has no InfiniBand port")
        outcome = Outcome()
        subnets = [s for s in subject.fabric.subnets.values() if s.fresh_until >= subject.now]
        summaries = [_managers(subject, state, outcome) for state in subnets]
        stale = [s.latest.name for s in subject.fabric.subnets.values() if s not in subnets]
        if subnets:
            outcome.cannot_judge("Subnets that are no longer reported", stale)
        else:
            outcome.cannot_judge("The subnet managers are not known; run the `ib_fabric` collector")
        summaries += [_partition_keys(subject, outcome), _sharp(subject, outcome)]
        for drift in subject.settings.drifts:
            if drift.ports[0].link_layer == "infiniband":
                add_drift(drift, outcome)
        outcome.summary = "; ".join(filter(None, summaries)) or "Nothing is known of the subnet"
        return outcome


def _managers(subject: Subject, state: SubnetState, outcome: Outcome) -> str:
    subnet = state.latest
    masters = [each.device for each in subnet.managers if each.state == "master"]
    standbys = [each.device for each in subnet.managers if each.state == "standby"]
    lacks_standby = subject.criteria.subnet.standby and not set(standbys) - set(masters)
    if subnet.partial and len(masters) < 2:
        outcome.cannot_judge(
            f"A part of subnet {subnet.name} did not answer, and may hold a manager"
        )
    elif len(masters) != 1:
        outcome.add(
            "fail",
            Place(
                masters[0] if masters else state.master.device if state.master else state.reporter
            ),
            f"Subnet {subnet.name} has {counted(len(masters), 'master manager')}",
            expected="one master",
            actual=words.some(masters) or "none",
            fix="Give the managers one SM_Key and distinct priorities."
            if masters
            else "Start the subnet manager.",
        )
    elif lacks_standby:
        outcome.add(
            "fail",
            Place(masters[0]),
            f"Subnet {subnet.name} has no standby manager on another device",
            expected="a master and a standby",
            actual=f"only {masters[0]}",
            fix="Run a second manager on another host or switch, with a lower priority.",
        )
    return f"Master {words.some(masters) or 'none'}, standby {words.some(standbys) or 'none'}"


def _keys(text: str) -> frozenset[int]:
    """Parse partition keys. A manager's full membership of the default one is ignored."""
    keys = (int(word, 16) for word in re.findall(r"0[xX][0-9a-fA-F]{1,4}\b", text))
    return frozenset(DEFAULT_PARTITION if key == 0xFFFF else key for key in keys)


def _text(keys: frozenset[int]) -> str:
    return ",".join(f"{key:#06x}" for key in sorted(keys)) or "none"


def _partition_keys(subject: Subject, outcome: Outcome) -> str:
    nics = [port for port in subject.fabric.rails.cells if port.link_layer == "infiniband"]
    nics = [port for port in nics if subject.view.up[port.row]]
    held = {port: _keys(port.info["pkeys"]) for port in nics if "pkeys" in port.info}
    silent = [port for port in nics if port not in held]
    outcome.cannot_judge("NICs that do not report their partition keys", silent if nics else None)
    if not held:
        return ""
    wanted = _keys(",".join(subject.criteria.subnet.pkeys))
    usual, count = Counter(held.values()).most_common(1)[0]
    by_host: dict[Device, dict[Port, frozenset[int]]] = defaultdict(dict)
    for port, keys in held.items():
        by_host[port.device][port] = keys
    for host, its in by_host.items():
        own = max(set(its.values()), key=lambda k: ([*its.values()].count(k), k == usual, _text(k)))
        for port, keys in its.items():
            if any(key not in keys and key | FULL_MEMBER not in keys for key in wanted):
                _add_keys(outcome, port, "lacks a required partition key", wanted, keys)
            elif keys != own:
                _add_keys(outcome, port, "has other partition keys than its host", own, keys)
        # Tenants have partitions of their own, so a whole host may differ on purpose.
        if own != usual and count >= MAJORITY * len(held) and not wanted:
            outcome.add(
                "warn",
                host,
                f"{host.name} has other partition keys than most hosts",
                expected=_text(usual),
                actual=_text(own),
                fix=f"Unless it is another tenant's, correct its GUIDs in {_PARTITIONS}.",
            )
    return f"{counted(len(set(held.values())), 'set')} of partition keys"


def _add_keys(
    outcome: Outcome, port: Port, problem: str, expected: frozenset[int], actual: frozenset[int]
) -> None:
    fix = f"Correct this port's GUID in {_PARTITIONS}; a replaced NIC has a new one."
    outcome.add(
        "fail", port, f"{port} {problem}", expected=_text(expected), actual=_text(actual), fix=fix
    )


def _sharp(subject: Subject, outcome: Outcome) -> str:
    wanted = subject.criteria.subnet.sharp
    by_model: dict[str | None, dict[Device, bool]] = defaultdict(dict)
    for switch in subject.fabric.ports.devices:
        if switch.kind == "switch" and any(
            p.observed and p.link_layer == "infiniband" for p in switch.ports
        ):
            nodes = [port for port in switch.ports if port.info.get("role") == "aggregation"]
            by_model[switch.info.get("model")][switch] = any(
                p.state in ("up", "init") for p in nodes
            )
    if wanted is True and not by_model:
        outcome.cannot_judge("No switch is watched, so its SHARP node is not known")
    for alike in by_model.values():
        expected = 2 * sum(alike.values()) > len(alike) if wanted == "auto" else wanted
        for switch in (switch for switch, has in alike.items() if expected and not has):
            outcome.add(
                "warn" if wanted == "auto" else "fail",
                switch,
                f"{switch.name} has no SHARP aggregation node",
                expected="an aggregation node",
                actual="none",
                fix="Check `sharp_enabled` in the manager's config and the switch's firmware, then "
                "restart the switch.",
            )
    having = [has for alike in by_model.values() for has in alike.values()]
    return f"SHARP on {sum(having):,} of {len(having):,} switches" if having else ""
