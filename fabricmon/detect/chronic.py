"""Find back-pressure that lasts for minutes, and the NIC, host or leaf that causes it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fabricmon.detect import backpressure
from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.tracing import FULL, Hold, Pressure, Root, Trace
from fabricmon.detect.unwatched import suspects
from fabricmon.detect.view import View
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known
from fabricmon.model.settings import Seconds, Share
from fabricmon.util.group_by import group_by

# These explain losses and uneven traffic, but not back-pressure that is traced to its source.
_EXPLAIN_TRAFFIC = ("link_flap", "rail_asymmetry", "congestion")
INHIBITED_BY = (
    *("pause_storm", "credit_stall", "pfc_deadlock"),
    *("device_down", "link_down", "link_degraded", "link_errors", "miscabled"),
    *_EXPLAIN_TRAFFIC,
)
WINDOW_FACTOR = 1.25  # a pause between two steps of a job does not restart the clock
WIDESPREAD = 4  # with this many congested switches, the load or the tuning is at fault

Lasting = Annotated[Seconds, Field(ge=1, le=600)]


class ChronicSettings(RuleSettings):
    share: Share = 0.05
    """The share of the time that a link is paused or waits for credit."""
    lasting: Lasting = 240
    """For how long. A checkpoint's incast is over sooner."""
    outlier_factor: Annotated[float, Field(gt=1)] = 5
    """A NIC, host or leaf so many times worse than comparable ones is a `rail_asymmetry`."""
    clear_after: Seconds = 300
    """How long the share must stay under half of the limit."""


@dataclass
class Bottleneck:
    """Lasting back-pressure with one source, or with many that are alike.

    A `nic`, `host` or `leaf` is worse than comparable ones.
    A `link` has nothing to be compared with, and in `widespread` congestion nothing stands out.
    """

    shape: Literal["nic", "host", "leaf", "link", "widespread"]
    culprit: Port | Device
    roots: list[Root]
    opens: bool = True
    suspects: list[Port] = field(default_factory=list)  # the source, where it is only inferred
    since: float | None = None  # when it was first found, if other congestion began at another time

    def finding(
        self, view: View, limits: ChronicSettings, kind: str, summary: str, action: str
    ) -> Finding:
        holds = [root.hold for root in self.roots]
        ports = [root.source if root.type == "full" else root.hold.port for root in self.roots]
        own = {end for port in self.suspects or ports if port for end in port.ends}
        victims = [port for root in self.roots for port in root.victims if port not in own]
        at_host = all(root.type == "host" for root in self.roots)
        switches = {end.device for end in own if end.device.kind != "host"}
        return Finding(
            kind=kind,
            severity="warning",
            culprit=self.culprit,
            also=[*self.suspects, *filter(None, ports)],
            interchangeable=self.shape == "widespread",
            summary=summary,
            action=action,
            began_at=(self.since or view.now) - limits.lasting,
            evidence=[_evidence(view, root, limits) for root in self.roots[:8]]
            + self.roots[0].path(),
            inputs=[item for hold in holds[:64] for item in backpressure.inputs(hold)],
            clear_after=limits.clear_after,
            opens=self.opens,
            wait=30,  # the neighbours that change its shape reach the limit a reading later
            causes=self._causes(),
            victims=victims,
            ruled_out=_EXPLAIN_TRAFFIC,
            # A switch that has lost capacity on one uplink is congested on the others.
            suspects=[] if at_host else [p for s in switches for p in s.ports if _is_trunk(p)],
        )

    def _causes(self) -> list[Port | Device]:
        """Return where the back-pressure starts. Behind unwatched switches, ports only wait."""
        ends = (root.source for root in self.roots if root.type != "blind")
        ports = self.suspects or at_fault(filter(None, ends), self.shape == "widespread")
        whole = isinstance(self.culprit, Device) and (ports or self.shape == "leaf")
        return [self.culprit, *ports] if whole else [*ports]


def at_fault(ports: Iterable[Port], widespread: bool) -> list[Port]:
    """Return the congested ports that are causes. No host is one where the whole fabric suffers."""
    return [port for port in ports if not (widespread and port.device.kind == "host")]


def _is_trunk(port: Port) -> bool:
    return port.peer is not None and port.peer.device.kind != "host"


def _evidence(view: View, root: Root, limits: ChronicSettings) -> Evidence:
    hold = root.hold
    if root.type == "full" and hold.waiter:
        text = f"sends at {hold.load:.0%} of the line rate, while the links that feed it wait"
        return measure(hold.waiter, "tx_bytes", hold.load, FULL, "ratio", text)
    return backpressure.evidence(view, hold, limits.share)


def bottlenecks(view: View, limits: ChronicSettings) -> list[Bottleneck]:
    window = limits.lasting * WINDOW_FACTOR
    pressure = backpressure.chronic(view, limits.share, limits.lasting, window)
    if not (pressure.share >= limits.share / 2).any():
        return []
    trace = Trace(view, pressure, weak=limits.share / 2.5)
    roots = trace.roots()
    by_type = {t: [r for r in roots if r.type == t] for t in ("host", "full", "switch", "blind")}
    seen = [root for root in roots if root.type != "blind"]
    # With a cause in sight, links that wait behind unwatched switches are its victims.
    adopted = [(seen[0], root.hold) for root in by_type["blind"]] if seen else []
    trace.find_victims([(root, root.hold) for root in seen or roots] + adopted)

    found = _at_hosts(view, pressure, by_type["host"], limits)
    found += _in_switches(view, by_type["full"] + by_type["switch"])
    if by_type["blind"] and not seen:
        found += _inferred(view, trace, by_type["blind"]) or [
            _behind_unwatched(view, pressure, by_type["blind"], limits)
        ]
    found = _split_by_onset(view, found)
    # What has eased a little keeps its alert open.
    traced = {root.hold for root in roots}
    for hold in trace.holds:
        if hold not in traced and hold.share >= limits.share / 2 and _may_be_a_root(hold):
            found.append(Bottleneck("link", hold.port, [Root("host", hold)], opens=False))
    return found


def outbreaks(view: View, ports: list[Port]) -> dict[float, list[Port]]:
    """Group congested ports by onset, the earliest first.

    Congestion wanders with the load, so a few ports that follow later belong to what was there.
    They are a new fault only if they are many, and more than those before them.
    """
    found: dict[float, list[Port]] = {}
    for onset, wave in view.waves("congestion", ports).items():
        earlier = found[max(found)] if found else None
        if earlier is None or len(wave) >= max(WIDESPREAD, len(earlier)):
            found[onset] = wave
        else:
            earlier += wave
    return found


def _split_by_onset(view: View, found: list[Bottleneck]) -> list[Bottleneck]:
    """Keep congestion that spreads over the fabric apart from what was congested long before."""
    split = []
    for bottleneck in found:
        roots = {root.hold.port: root for root in bottleneck.roots}
        by_onset = outbreaks(view, list(roots))
        if bottleneck.shape == "widespread" and len(by_onset) > 1:
            split += [
                replace(_widespread([roots[port] for port in ports]), since=onset)
                for onset, ports in by_onset.items()
            ]
        else:
            split.append(bottleneck)
    return split


def _may_be_a_root(hold: Hold) -> bool:
    return hold.holder is None or hold.holder.device.kind == "host" or not hold.holder.observed


def _typical(view: View, shares: Array) -> tuple[Array, Array]:
    """Return the lower median share of each host, and of each rail."""
    cells = -shares[view.rails.grid]
    return -median_known(cells, axis=1), -median_known(cells, axis=0)


def _at_hosts(
    view: View, pressure: Pressure, roots: list[Root], limits: ChronicSettings
) -> list[Bottleneck]:
    found, common = [], []
    by_host: dict[Device, list[Root]] = defaultdict(list)
    of_host, of_rail = _typical(view, pressure.share[IN])
    for root in roots:
        nic = root.hold.holder
        assert nic
        cell = view.rails.cells.get(nic)
        if cell is None or np.count_nonzero(view.rails.grid[cell[0]]) < 2:
            found.append(Bottleneck("link", root.hold.port, [root]))
            continue
        usual = root.hold.share / limits.outlier_factor
        if len(view.rails.hosts) > 1 and of_rail[cell[1]] > usual:
            common.append(root)
        elif of_host[cell[0]] > usual:
            by_host[nic.device].append(root)
        else:
            found.append(Bottleneck("nic", root.hold.port, [root]))
    found += [Bottleneck("host", host, group) for host, group in by_host.items()]
    if sum(bottleneck.shape == "link" for bottleneck in found) >= WIDESPREAD:
        common += [bottleneck.roots[0] for bottleneck in found if bottleneck.shape == "link"]
        found = [bottleneck for bottleneck in found if bottleneck.shape != "link"]
    return found + ([_widespread(common)] if common else [])


def _widespread(roots: list[Root]) -> Bottleneck:
    roots = sorted(roots, key=lambda root: -root.hold.share)
    return Bottleneck("widespread" if len(roots) > 1 else "link", roots[0].hold.port, roots)


def _in_switches(view: View, roots: list[Root]) -> list[Bottleneck]:
    by_switch = group_by(roots, lambda root: (root.source or root.hold.port).device)
    if len(by_switch) >= WIDESPREAD:
        return [_widespread(roots)]
    found = []
    for switch, group in by_switch.items():
        full = [root.hold.waiter for root in group if root.type == "full" and root.hold.waiter]
        nics = [p.peer for p in switch.ports if p.peer in view.rails.cells and view.up[p.row]]
        waiting = {port for root in group for port in root.victims}
        held = sum(nic in waiting for nic in nics) + sum(r.hold.waiter in nics for r in group)
        uplinks = sum(_is_trunk(port) and view.up[port.row] for port in switch.ports)
        one_way_out = full and (not _is_trunk(full[0]) or 2 * len(full) <= uplinks)
        if view.rails.optimised and not one_way_out and held >= max(2, len(nics) / 2):
            found.append(Bottleneck("leaf", switch, group))
        else:
            culprit = full[0] if full else group[0].hold.port if len(group) == 1 else switch
            found.append(Bottleneck("link", culprit, group))
    return found


def _inferred(view: View, trace: Trace, roots: list[Root]) -> list[Bottleneck]:
    root_of = {root.hold: root for root in roots}
    found = []
    for each in suspects(view, trace, list(root_of)):
        group, nic = [root_of[hold] for hold in each.holds], each.nics[0]
        if len(each.nics) == 1:
            found.append(Bottleneck("nic", nic, group, suspects=each.nics))
        else:
            found.append(Bottleneck("host", nic.device, group, suspects=each.nics))
    return found


def _behind_unwatched(
    view: View, pressure: Pressure, roots: list[Root], limits: ChronicSettings
) -> Bottleneck:
    """Name a bottleneck from its shape alone, where only the ports that wait are in sight."""
    nics = [root.hold.waiter for root in roots if root.hold.waiter in view.rails.cells]
    if len(nics) < len(roots):
        return _widespread(roots)
    hosts = {nic.device for nic in nics if nic}
    leaves = {nic.peer.device if nic and nic.peer else None for nic in nics}
    of_host, of_rail = _typical(view, pressure.share[OUT])
    first = roots[0].hold
    assert first.waiter
    host, rail = view.rails.cells[first.waiter]
    usual = first.share / limits.outlier_factor
    alone_on_host = of_host[host] <= usual and np.count_nonzero(view.rails.grid[host]) > 1
    if len(nics) == 1 and alone_on_host:
        return Bottleneck("nic", first.waiter, roots)
    if len(hosts) == 1 and len(nics) > 1 and of_rail[rail] <= usual:
        return Bottleneck("host", first.waiter.device, roots)
    if len(leaves) == 1 and (leaf := leaves.pop()) and alone_on_host:
        return Bottleneck("leaf", leaf, roots)
    return _widespread(roots)
