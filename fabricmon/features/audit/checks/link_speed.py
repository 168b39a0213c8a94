"""Check the speed of links and PCIe links, each NIC's link mode, and its distance to a GPU."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np

from fabricmon.detect.drift import MAJORITY
from fabricmon.detect.rules import link_degraded
from fabricmon.fabric import words
from fabricmon.fabric.health.causes import advice
from fabricmon.fabric.health.limits import is_slower
from fabricmon.fabric.health.speed import Reference, SlowLink, is_sdr, slow_links
from fabricmon.fabric.ports import Port
from fabricmon.fabric.rail_inference import ENOUGH_HOSTS
from fabricmon.fabric.rails import Rails
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import FabricView, median_known
from fabricmon.features.audit.checks.base import FabricCheck, Outcome, Positive, too_little
from fabricmon.features.audit.checks.lost_nics import add_lost_nics, slot_of
from fabricmon.features.audit.subject import Subject
from fabricmon.util.text import counted

_DISTANCES = {
    "switch": "on its GPU's PCIe switch",
    "root": "on its GPU's root complex",
    "numa": "on another root complex than any GPU",
    "remote": "on another NUMA node than any GPU",
}
_LIMITS = {
    "switch": "on its GPU's PCIe switch",
    "root": "on its GPU's root complex, or nearer",
    "numa": "on its GPU's NUMA node, or nearer",
}
MIN_LINKS = 4


class LinkSpeed(FabricCheck):
    """Fails what is slower than stated, planned or comparable, and dead or missing NICs."""

    nic_gbps: Positive | None = None
    """The speed of each compute NIC. Unstated, links are compared with others and the plan."""
    link_layer: Literal["infiniband", "ethernet"] | None = None
    """The mode of each compute NIC. Unstated, it is that of the same NIC on other hosts."""
    gpu_distance: Literal["switch", "root", "numa", "remote"] | None = None
    """How far a compute NIC may be from its nearest GPU. Unstated, it is `root`, or farther if
    the other NICs of its host and rail are all as far."""

    def run(self, subject: Subject) -> Outcome:
        view, links = subject.view, subject.live_links
        known = [port for port in links if view.speed_bps[port.row] > 0 and subject.is_fresh(port)]
        if not known:
            outcome = too_little(
                "No link reports its speed", "Give ibnetdiscover, ibstat or a recording"
            )
            add_lost_nics(subject, outcome)
            return outcome
        outcome = Outcome()
        _slow_links(subject, outcome)
        _slow_pcie(subject, outcome)
        _wrong_mode(subject, outcome)
        _all_at_sdr(subject, outcome)
        _far_from_gpu(subject, outcome)
        _starved_by_pcie(subject, outcome)
        add_lost_nics(subject, outcome)
        unreported = set(links) - set(known)
        outcome.cannot_judge(
            "Links that report no speed now", [port for port in links if port in unreported]
        )
        if len(known) < MIN_LINKS and not self.nic_gbps:
            outcome.cannot_judge("Too few links to compare; state `link_speed.nic_gbps`")
        if (self.nic_gbps or self.link_layer) and not subject.fabric.rails.cells:
            outcome.cannot_judge("No NIC is known to hold to the criteria; watch the hosts")
        if not view.gauges("pcie_lanes"):
            outcome.notes.append(
                "PCIe links and GPU distance were not checked; a host must report them"
            )
        speeds = Counter(view.speed_bps[[port.row for port in known]].tolist()).most_common()
        outcome.summary = words.some([f"{n:,} at {words.speed(bps)}" for bps, n in speeds])
        outcome.figure("Usual link speed", speeds[0][0] / 1e9, "Gb/s", better="higher")
        outcome.figure("Slow links and NICs", len(outcome.findings))
        return outcome


def _slow_links(subject: Subject, outcome: Outcome) -> None:
    """Fail each link that is slower than it should be, once for both of its ends."""
    view, nics = subject.view, [port.row for port in subject.fabric.rails.cells]
    stated, no_width = np.full((2, view.size), np.nan)
    stated[nics] = (subject.criteria.link_speed.nic_gbps or np.nan) * 1e9
    stated = np.fmax(stated, view.far(stated))
    references = [*subject.speed_references, Reference("the stated speed", stated, no_width)]
    slow: dict[Port, tuple[str, str, str]] = {}
    for link in slow_links(view, references):
        if not any(end.info.get("role") == "management" for end in link.port.ends):
            expected, actual = (", ".join(t) for t in zip(*_shortfalls(view, link), strict=True))
            slow.setdefault(words.near_end(link.port), (link.reference, expected, actual))
    for port in subject.live_links:
        for better in (end.info["could_be"] for end in port.ends if "could_be" in end.info):
            width = view.table.width[port.row]
            actual = words.speed(view.speed_bps[port.row]) + (f", {width:g}X" if width > 0 else "")
            slow.setdefault(port, ("both of its ends support", better, actual))
    for port, (reference, expected, actual) in slow.items():
        outcome.add(
            "fail",
            port,
            f"Link {words.link(port)} is slower than {reference}",
            expected=expected,
            actual=actual,
            fix=advice(
                port,
                f"Check the speed setting and the cable's rating. Reseat {words.both_ends(port)}.",
            ),
        )


def _shortfalls(view: FabricView, link: SlowLink) -> Iterator[tuple[str, str]]:
    """Yield the expected and the actual speed, and the same for the width, where they differ."""
    bps, width = view.table.speed_bps[link.port.row], view.table.width[link.port.row]
    if is_slower(bps, link.expected_speed_bps):
        yield words.speed(link.expected_speed_bps), words.speed(bps)
    if width < link.expected_width:
        yield counted(link.expected_width, "lane"), counted(width, "lane")


def _slow_pcie(subject: Subject, outcome: Outcome) -> None:
    for found in link_degraded.find_slow_pcie(subject.view, subject.limits.of(None).link_degraded):
        expected, actual = (
            f"{(transfers or 0) / 1e9:g} GT/s over all lanes"
            for transfers in (found.evidence[0].threshold, found.evidence[0].value)
        )
        outcome.add(
            "fail", found.culprit, found.summary, expected=expected, actual=actual, fix=found.action
        )


def _wrong_mode(subject: Subject, outcome: Outcome) -> None:
    """Fail NICs in the wrong link mode. They may be renamed, so compare by PCI address."""
    slots: dict[tuple[frozenset[str], str], list[Port]] = defaultdict(list)
    for host in subject.fabric.ports.devices:
        if host.kind == "host":
            nics = {slot_of(p): p for p in host.ports if p.link_layer and "role" not in p.info}
            build = frozenset(nics)
            for slot, port in nics.items():
                slots[build, slot].append(port)
    for ports in slots.values():
        usual, count = Counter(port.link_layer for port in ports).most_common(1)[0]
        agreed = count >= ENOUGH_HOSTS and count >= min(len(ports) - 1, MAJORITY * len(ports))
        on_a_rail = any(port in subject.fabric.rails.cells for port in ports)
        stated = subject.criteria.link_speed.link_layer if on_a_rail else None
        wanted = stated or (usual if agreed else None)
        for port in (port for port in ports if wanted and port.link_layer != wanted):
            outcome.add(
                "fail",
                port,
                f"{port} is in the wrong link mode",
                expected=wanted,
                actual=port.link_layer,
                fix="Set the port's link type in the NIC's firmware (LINK_TYPE_P1 for mlxconfig), "
                "and restart the host.",
            )


def _all_at_sdr(subject: Subject, outcome: Outcome) -> None:
    """Warn of a fabric whose links are all at SDR, as none of them is slower than the others."""
    view = subject.view
    links = [port for port in subject.live_links if port.link_layer == "infiniband"]
    at_sdr = is_sdr(view)[[port.row for port in links]]
    if links and at_sdr.all() and not outcome.findings:
        outcome.add(
            "warn",
            None,
            "Every InfiniBand link runs at SDR, the speed that a link falls back to",
            expected="the speed of the adapters",
            actual="SDR",
            fix="Check the speeds that the subnet manager allows, and the cables' rating.",
        )


def _far_from_gpu(subject: Subject, outcome: Outcome) -> None:
    """Fail NICs that are farther from a GPU than stated, or else than comparable NICs.

    No distance is wrong in itself: on a GB200 tray each NIC has a root complex of its own.
    """
    rails, names = subject.fabric.rails, list(_DISTANCES)
    distances = np.full(subject.view.size, np.nan)
    for port in rails.cells:
        if (distance := port.info.get("gpu_distance")) in _DISTANCES:
            distances[port.row] = names.index(distance)
    if stated := subject.criteria.link_speed.gpu_distance:
        limits = np.full(subject.view.size, names.index(stated))
    else:
        limits = np.fmax(_of_nearest_sibling(rails, distances), names.index("root"))
    for port in rails.cells:
        distance, limit = distances[port.row], int(limits[port.row])
        too_far = distance > limit
        if too_far or (not stated and distance == names.index("remote")):
            actual = _DISTANCES[names[int(distance)]]
            outcome.add(
                "fail" if too_far else "warn",
                port,
                f"{port} is {actual}, which slows GPUDirect RDMA",
                expected=_LIMITS[names[limit] if too_far else "numa"],
                actual=actual,
                fix="Move the NIC to a slot beside its GPU. If it is not for GPUs, "
                "list it under `rails.exclude`.",
            )


def _of_nearest_sibling(rails: Rails, distances: Array) -> Array:
    """Return, for each NIC, the lower of its host's least distance and its rail's median."""
    nearest = np.full(len(distances), np.nan)
    for build in np.unique(rails.builds):
        rows = rails.grid[rails.builds == build]
        of_host = np.fmin.reduce(distances[rows], axis=1)[:, None]
        nearest[rows] = np.fmin(of_host, median_known(distances[rows], axis=0))
    return nearest


def _starved_by_pcie(subject: Subject, outcome: Outcome) -> None:
    """Warn of PCIe links slower than their port, even if every host has the same fault."""
    view = subject.view
    rate, lanes = view.gauge("pcie_transfers_per_second"), view.gauge("pcie_lanes")
    flagged = {(finding.device, finding.port) for finding in outcome.findings}
    for port in view.ports(view.up & is_slower(rate * lanes, view.speed_bps)):
        if (port.device.name, port.name) not in flagged:
            outcome.add(
                "warn",
                port,
                f"{words.pcie_link(port)} is too slow to fill its network link",
                expected=f"over {words.speed(view.speed_bps[port.row])}",
                actual=f"x{lanes[port.row]:g} at {rate[port.row] / 1e9:g} GT/s",
                fix="Check the slot's width and its generation in the BIOS, unless the NIC has a "
                "second PCIe link.",
            )
