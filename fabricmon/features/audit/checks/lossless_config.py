"""Check RoCE settings against the criteria, the majority and the far end, and their effect."""

from collections import defaultdict
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from fabricmon.detect.drift import SETTINGS, Drift, pairs, priorities
from fabricmon.fabric import words
from fabricmon.fabric.ports import Device, Port
from fabricmon.features.audit.checks.base import (
    FabricCheck,
    Outcome,
    as_list,
    not_applicable,
    too_little,
)
from fabricmon.features.audit.subject import Subject
from fabricmon.features.audit.usage import Usage
from fabricmon.model.settings import Share
from fabricmon.util.text import counted

BUSY = 0.01  # of line rate; below it a port's traffic says nothing of the jobs
# A healthy run makes some pauses. These many are the way in which the fabric holds senders back.
PAUSED_SHARE = 0.005
PAUSE_FRAMES_A_SECOND = 500

_HOW = {
    "pfc_priorities": "`dcb pfc set` or `mlnx_qos --pfc`",
    "trust": "`dcb apptrust set` or `mlnx_qos --trust`",
    "dscp_map": "`dcb app add` or `mlnx_qos --dscp2prio`",
    "ecn_priorities": "the interface's `ecn/` folder in sysfs",
    "dcqcn": "the interface's `ecn/` folder in sysfs",
    "global_pause": "`ethtool --pause`",
    "mtu": "`ip link set`",
    "fec": "`ethtool --set-fec`",
}


Priority = Annotated[int, Field(ge=0, le=7)]


Priorities = Annotated[list[Priority], BeforeValidator(as_list)]


class LosslessConfig(FabricCheck):
    """Fails differing settings, lossless drops, bulk traffic without PFC, and missing ECN."""

    signals = (
        *("rx_priority_bytes", "tx_priority_bytes", "rx_priority_discards", "tx_queue_discards"),
        *(f"pfc_{way}_{of}" for way in ("rx", "tx") for of in ("seconds", "frames", "all_frames")),
        *("ecn_marked_tx_packets", "cnp_handled"),
    )

    pfc_priorities: Priorities | None = None
    """Priorities with PFC on. Here and below, what is unstated is compared with the majority."""
    ecn_priorities: Priorities | None = None
    """Priorities that must have ECN on; `none` for a fabric that runs without it."""
    trust: Literal["dscp", "pcp"] | None = None
    """What picks a packet's priority."""
    dscp_map: dict[Annotated[int, Field(ge=0, le=63)], Priority] | None = None
    """DSCP values and their priorities, as `{26: 3, 48: 6}`. Other values may map anywhere."""
    dcqcn: dict[str, str] | None = None
    """DCQCN parameters by the driver's names. Others may have any value."""
    global_pause: bool | None = None
    """Whether link-wide pause is on."""
    mtu: Annotated[int, Field(ge=576, le=65535)] | None = None
    """The MTU of NICs. Switches may have more."""
    fec: Literal["none", "firecode", "rs", "rs528", "rs544", "rs272"] | None = None
    """The FEC mode."""
    lossy_share: Share = 0.1
    """The share of a busy port's bytes that may go on priorities without PFC."""

    def declared(self) -> dict[str, str]:
        """Return the settings that the criteria state, in the form of `Port.info`."""
        texts: dict[str, object] = {"trust": self.trust, "mtu": self.mtu, "fec": self.fec}
        for key in ("pfc_priorities", "ecn_priorities"):
            if (listed := getattr(self, key)) is not None:
                texts[key] = ",".join(map(str, sorted(set(listed)))) or "none"
        if self.global_pause is not None:
            texts["global_pause"] = "on" if self.global_pause else "off"
        texts["dscp_map"] = ",".join(f"{k}:{v}" for k, v in sorted((self.dscp_map or {}).items()))
        texts["dcqcn"] = ",".join(f"{k}={v}" for k, v in sorted((self.dcqcn or {}).items()))
        return {key: str(text) for key, text in texts.items() if text}

    def run(self, subject: Subject) -> Outcome:
        if subject.link_layers == {"infiniband"} or _is_infiniband(subject):
            return not_applicable("InfiniBand is lossless by its credits")
        ports = [port for port in subject.fabric.ports if port.link_layer != "infiniband"]
        if not any(port.info.keys() & SETTINGS.keys() for port in ports):
            return too_little(
                "No port reports its settings", "Run the host collectors, gNMI or SNMP"
            )
        outcome = Outcome()
        for drift in subject.settings.drifts:
            if drift.ports[0].link_layer != "infiniband":
                add_drift(drift, outcome)
        scope = [port for port in _scope(subject) if port.link_layer != "infiniband"]
        _conflicting_settings(subject, scope, outcome)
        if subject.usage:
            _drops(subject.usage, ports, outcome)
            _lossy_bulk(subject, subject.usage, scope, outcome)
            _pauses_without_marks(subject, subject.usage, scope, outcome)
        else:
            outcome.notes.append("No traffic was measured, so only the settings were checked")
        _coverage(subject, scope, outcome)
        faulty = len({(finding.device, finding.port) for finding in outcome.findings})
        outcome.summary = f"Findings on {faulty:,} of {counted(len(scope), 'port')}"
        outcome.figure("Ports with a RoCE finding", faulty)
        return outcome


def _is_infiniband(subject: Subject) -> bool:
    """Return whether all rails are InfiniBand. Hosts may also have Ethernet, for storage."""
    rails = subject.fabric.rails.cells
    return bool(rails) and all(port.link_layer == "infiniband" for port in rails)


def _scope(subject: Subject) -> list[Port]:
    """Return both ends of the compute fabric's links, even those that report nothing."""
    rails, tiers = subject.fabric.rails.cells, subject.tiers
    compute = tiers.number.keys() - tiers.service
    links = [
        port
        for port in subject.live_links
        if port in rails or port.peer in rails or all(end.device in compute for end in port.ends)
    ]
    return [end for port in links or subject.live_links for end in port.ends]


def add_drift(drift: Drift, outcome: Outcome) -> None:
    name = SETTINGS[drift.setting]
    for port in drift.ports:
        on_roce_host = port.device.kind == "host" and port.link_layer != "infiniband"
        fix = f"Set it to {drift.expected}" + f", with {_HOW[drift.setting]}" * on_roce_host
        if drift.against == "the far end":
            fix = f"Give {words.both_ends(port)} the same {name}"
        outcome.add(
            "fail",
            port,
            f"{port} has {name} {drift.actual}, where {drift.against} has {drift.expected}",
            expected=drift.expected,
            actual=drift.actual,
            fix=f"{fix}.",
        )


def _lossless(port: Port) -> set[int]:
    return priorities(port.info.get("pfc_priorities", ""))


def _conflicting_settings(subject: Subject, scope: list[Port], outcome: Outcome) -> None:
    """Warn of settings that are wrong even if all ports share them, unless they are stated."""
    stated = subject.fabric.intent.settings
    reporting = [port for port in scope if "pfc_priorities" in port.info]
    if reporting and "pfc_priorities" not in stated and not any(map(_lossless, reporting)):
        outcome.add(
            "warn",
            None,
            "PFC is off on every port, so the fabric drops under congestion",
            expected="PFC on the RDMA priority",
            actual="none",
            fix="Turn PFC on, or state `pfc_priorities: none` if the fabric is lossy by design.",
        )
    drifted = {(port, drift.setting) for drift in subject.settings.drifts for port in drift.ports}
    for port in (port for port in reporting if _lossless(port)):
        for setting, expected in _conflicts(port).items():
            if setting not in stated and (port, setting) not in drifted:
                actual = port.info[setting][:80]
                outcome.add(
                    "warn",
                    port,
                    f"{port} has PFC on, but {SETTINGS[setting]} {actual}",
                    expected=expected,
                    actual=actual,
                    fix=f"Change it, or state `{setting}` in the criteria if it is meant.",
                )


def _conflicts(port: Port) -> dict[str, str]:
    wanted = {}
    if port.info.get("global_pause", "off") != "off":
        wanted["global_pause"] = "off, as it stops every priority"
    ecn = port.info.get("ecn_priorities")
    if ecn and not priorities(ecn) & _lossless(port):
        wanted["ecn_priorities"] = "ECN on a lossless priority"
    return wanted


def _drops(usage: Usage, ports: list[Port], outcome: Outcome) -> None:
    """Fail drops on a lossless priority. Queue N is taken to carry priority N, the default."""
    fixes = {
        "rx_priority_discards": "Raise the priority's headroom to suit the cable's length and MTU, "
        "and check that the far end obeys PFC.",
        "tx_queue_discards": "Check the queue's lossless buffer profile, and the PFC watchdog.",
    }
    for signal, fix in fixes.items():
        for priority, drops in usage.by_index(signal).items():
            for port in (p for p in ports if drops[p.row] > 0 and priority in _lossless(p)):
                outcome.add(
                    "fail",
                    port,
                    f"{port} dropped packets on lossless priority {priority}",
                    expected="0 packets",
                    actual=counted(drops[port.row], "packet"),
                    fix=fix,
                )


def _lossy_bulk(subject: Subject, usage: Usage, scope: list[Port], outcome: Outcome) -> None:
    """Fail bulk traffic without PFC where it enters the fabric. Later hops would repeat it."""
    limit, speed = subject.criteria.lossless_config.lossy_share, subject.view.speed_bps
    sent, received = (usage.by_index(f"{way}_priority_bytes") for way in ("tx", "rx"))
    seconds = usage.span("tx_priority_bytes", "rx_priority_bytes")
    for nic in (port for port in scope if port.device.kind == "host"):
        for port, counts in zip(nic.ends, (sent, received), strict=False):
            by_priority = {p: total[port.row] for p, total in counts.items() if total[port.row] > 0}
            lossless, total = _lossless(port), sum(by_priority.values())
            if not lossless or not 8 * total > BUSY * speed[port.row] * seconds[port.row]:
                continue
            lossy = {p: amount for p, amount in by_priority.items() if p not in lossless}
            if (share := sum(lossy.values()) / total) > limit:
                most = max(lossy, key=lossy.__getitem__)
                outcome.add(
                    "fail",
                    port,
                    f"Traffic from {nic} runs on priority {most}, which has no PFC",
                    expected=f"at most {limit:.0%} on lossy priorities",
                    actual=f"{share:.0%}",
                    fix="Set the jobs' traffic class (NCCL_IB_TC) to a DSCP value that maps to "
                    f"priority {min(lossless)}, and trust DSCP at both ends.",
                )
                break


def _pauses_without_marks(
    subject: Subject, usage: Usage, scope: list[Port], outcome: Outcome
) -> None:
    """Fail a switch that pauses its senders but marks no packet. Marking should come first."""
    if subject.fabric.intent.settings.get("ecn_priorities") == "none":
        return
    view = subject.view

    def pausing(way: str) -> np.ndarray:
        time = usage.rate(f"pfc_{way}_seconds")
        frames = usage.rate(f"pfc_{way}_frames", f"pfc_{way}_all_frames")
        return np.where(np.isnan(time), frames >= PAUSE_FRAMES_A_SECOND, time >= PAUSED_SHARE)

    pauses = pausing("tx") | view.far(pausing("rx"))
    marks, slowed = usage.total("ecn_marked_tx_packets"), usage.total("cnp_handled")
    by_switch: dict[Device, list[Port]] = defaultdict(list)
    for port in (port for port in scope if port.device.kind != "host" and pauses[port.row]):
        by_switch[port.device].append(port)
    for switch, ports in by_switch.items():
        # Where the switch does not count its marks, the NICs that it pauses report of them.
        counts = marks[[port.row for port in switch.ports]]
        if np.isnan(counts).all():
            counts = view.far(slowed)[[port.row for port in ports]]
        if not np.isnan(counts).all() and not np.nansum(counts):
            outcome.add(
                "fail",
                switch,
                f"{switch.name} pauses its senders on {words.some([p.name for p in ports])}, "
                "but marks no packet",
                expected="ECN marks before pauses",
                actual="0 marks",
                fix="Turn ECN on for the lossless queue, with a threshold below that of PFC; or "
                "state `ecn_priorities: none` if the fabric runs without it.",
            )


def _unreported(stated: dict[str, str], ports: list[Port]) -> list[str]:
    """List the stated settings that no port reports, and each such DCQCN parameter."""
    unreported = [SETTINGS[key] for key in stated if not any(key in port.info for port in ports)]
    texts = {port.info["dcqcn"] for port in ports if "dcqcn" in port.info}
    if texts and "dcqcn" in stated:
        reported = {name for text in texts for name in pairs("dcqcn", text)}
        unreported += [name for name in pairs("dcqcn", stated["dcqcn"]) if name not in reported]
    return unreported


def _coverage(subject: Subject, scope: list[Port], outcome: Outcome) -> None:
    due = [port for port in scope if subject.must_be_watched(port.device)]
    silent = [p for p in due if "pfc_priorities" not in p.info or not subject.is_fresh(p)]
    outcome.cannot_judge("Ports that do not report their PFC priorities", silent)
    alone = [p for p in due if "pfc_priorities" in p.info and p not in subject.settings.compared]
    outcome.cannot_judge("Ports with no comparable port; state `pfc_priorities`", alone)
    if due and (unreported := _unreported(subject.fabric.intent.settings, due)):
        outcome.cannot_judge(
            f"No port reports these settings of the criteria: {', '.join(unreported)}"
        )
    if not due:
        outcome.cannot_judge("No link of the compute fabric is up")
    for kind, plural in (("host", "NIC"), ("switch", "switch port")):
        its = [port for port in due if (port.device.kind == "host") == (kind == "host")]
        unread = [name for key, name in SETTINGS.items() if not any(key in p.info for p in its)]
        if its and unread:
            outcome.notes.append(f"No {plural} reports its {', '.join(unread)}")
