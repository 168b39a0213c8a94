"""A NIC, host or leaf that is slower than comparable ones.

In a synchronous job a slow rail drags the others down with it, so bytes stay equal and only
back-pressure tells which one is slow. Traffic alone shows a NIC that the job does not use. A
lower speed or width is `link_degraded`.
"""

from collections.abc import Iterator

import numpy as np

from fabricmon.detect import backpressure, chronic
from fabricmon.detect.finding import Finding, either_end, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import BYTES
from fabricmon.fabric.names import port_in_words
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rails import is_a_whole_set
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known
from fabricmon.model.settings import Seconds, Share

ENOUGH_RAILS = 4  # with fewer, one quiet NIC is a job on a half of the GPUs
IN_STEP = 0.8  # the other rails carry at least this share of their median
IDLE = 0.02
EASED = 1.15  # an open alert stays until the share is this far above its limit


class Thresholds(RuleSettings):
    traffic_share: Share = 0.7
    """A NIC is slow when it carries less than this share of what its host's other NICs carry."""
    busy_share: Share = 0.05
    """The share of the line rate that those other NICs must carry. Below it, ratios are noise."""
    lasting: chronic.Lasting = 240
    """How long the NIC must be slow. The limits for back-pressure are those of `congestion`."""
    clear_after: Seconds = 300
    """How long the rails must be even, or idle."""


def find(view: View, limits: Thresholds, congestion: chronic.ChronicSettings) -> Iterator[Finding]:
    for bottleneck in view.once(chronic.bottlenecks, congestion):
        if bottleneck.shape in ("nic", "host", "leaf"):
            yield bottleneck.finding(view, congestion, "rail_asymmetry", *_words(view, bottleneck))
    if view.rails.grid.shape[1] >= ENOUGH_RAILS:
        yield from _by_traffic(view, limits)


def _words(view: View, bottleneck: chronic.Bottleneck) -> tuple[str, str]:
    root, where = bottleneck.roots[0], bottleneck.culprit.place
    name = where.device
    share, rail = f"{root.hold.share:.0%} of the time", view.rails.of(root.hold.port)
    if bottleneck.shape == "leaf":
        return (
            f"Leaf {name} slows its rail: its NICs are held back, unlike those on other rails",
            f"Check the uplinks, routing and buffers of {name}.",
        )
    if bottleneck.suspects:
        return (
            f"{where} seems to receive slowly: on rail {rail}, the other hosts are "
            f"held back {share}, and it is not",
            f"Check the PCIe links and GPUs of {name}. To be sure, let fabricmon monitor the "
            "switches too.",
        )
    if root.type == "blind":
        return (
            f"{where} is held back {share}, unlike the other {'rails' if where.port else 'hosts'}",
            f"Look at the switch side of {words.link(root.hold.port)}: its uplinks and receivers.",
        )
    assert root.hold.holder
    host = root.hold.holder.device.name
    if bottleneck.shape == "host":
        return (
            f"Host {host} receives slowly: its NICs hold back their links {share}, "
            "unlike those of other hosts",
            f"Drain {host}. Check its PCIe settings (ACS, IOMMU), memory, GPU clocks and heat.",
        )
    return (
        f"{root.hold.holder} is slower than comparable NICs: it holds back its link "
        f"{share}, which slows rail {rail}",
        f"Drain {host}. Check the PCIe link of {root.hold.holder.name} and the GPU behind it.",
    )


def _by_traffic(view: View, limits: Thresholds) -> Iterator[Finding]:
    rails, window = view.rails, limits.lasting * chronic.WINDOW_FACTOR
    rates = np.array([view.mean_rate(window, name) for name in BYTES])
    bps = 8 * np.fmax.reduce(backpressure.both_ends(view, rates), axis=0)
    cells = np.where(view.up, bps, np.nan)[rails.grid]
    typical = median_known(cells, axis=1)
    busy = typical >= limits.busy_share * median_known(view.speed_bps[rails.grid], axis=1)
    shares = cells / np.where(busy, typical, np.nan)[:, None]
    low = shares < limits.traffic_share * EASED
    working = (shares >= IN_STEP) & ~low
    known = (~np.isnan(shares)).sum(1)
    odd = (low.sum(1) == 1) & (working.sum(1) == known - 1) & (known >= ENOUGH_RAILS)

    for rail in np.flatnonzero((low & odd[:, None]).any(0)):
        hosts = np.flatnonzero(odd & low[:, rail])
        nics = view.fabric.ports.at(rails.grid[hosts, rail])
        if not working[:, rail].any():
            # No other host shows that this rail is in use: it is the job's shape, unless this
            # host is all that we see, and lacks one NIC of a whole set.
            alone = (rails.builds == rails.builds[hosts[0]]).sum() == 1
            if not alone or is_a_whole_set(known[hosts] - 1).all():
                continue
        for culprit, group in _culprits(view, nics, shares, working[:, rail]):
            share = float(shares[rails.cells[group[0]]])
            yield _finding(view, culprit, group, share, limits)


def _culprits(
    view: View, nics: list[Port], shares: Array, working: Array
) -> Iterator[tuple[Port | Device, list[Port]]]:
    """Yield the NIC or the leaf that is to blame for a rail's slow NICs, with those NICs.

    Several hosts that use one rail less are just one job, unless they are all the hosts of a leaf.
    """
    if len(nics) == 1:
        yield nics[0], nics
        return
    leaves = {nic.peer.device for nic in nics if nic.peer}
    if len(leaves) == 1:
        leaf, group = leaves.pop(), [nic for nic in nics if nic.peer]
        cells = [view.rails.cells[p.peer] for p in leaf.ports if p.peer in view.rails.cells]
        unused = shares[view.rails.cells[group[0]]] < IDLE
        if not unused and not any(working[host] for host, _ in cells):
            yield leaf, group


def _slow_seconds(view: View, nic: Port, limits: Thresholds) -> float:
    """Return for how long the NIC was slow while its host was busy, which a mean cannot show."""
    rows = view.rails.grid[view.rails.cells[nic][0]]
    ports = view.fabric.ports.at(rows)
    up_since = max(view.table.since[end.row] for end in nic.ends)  # a NIC that is down is not slow
    since = max(view.now - limits.lasting * chronic.WINDOW_FACTOR, float(up_since))
    newest = max(counter.minutes.newest for counter in view.counters(*BYTES) if counter.minutes)
    size = max(0, 1 + newest - int(since / MINUTE_BUCKET))
    rates, seconds = np.zeros((len(ports), size)), np.zeros(size)
    for counter in view.counters(*BYTES):
        assert counter.minutes
        for number, port in enumerate(ports):
            for end in port.ends:
                _, amounts, weights = counter.minutes.buckets(end.row, since)
                own = rates[number, : len(amounts)]
                np.maximum(own, 8 * amounts / np.maximum(weights, 1e-9), out=own)
                if port is nic:
                    np.maximum(seconds[: len(weights)], weights, out=seconds[: len(weights)])
    typical = np.median(rates, axis=0)
    busy = typical >= limits.busy_share * view.speed_bps[nic.row]
    return float(seconds[busy & (rates[ports.index(nic)] < limits.traffic_share * typical)].sum())


def _finding(
    view: View, culprit: Port | Device, nics: list[Port], share: float, limits: Thresholds
) -> Finding:
    nic = nics[0]
    amount = "nothing" if share < IDLE else f"{share:.0%} as much as its host's other NICs"
    if isinstance(culprit, Device):
        summary = f"Leaf {culprit.name} slows rail {view.rails.of(nic)}: each NIC carries {amount}"
        action = f"Check the uplinks, routing and buffers of {culprit.name}."
    else:
        summary = f"{nic} carries {amount}, although rail {view.rails.of(nic)} should be in use"
        action = (
            f"Check that the job on {nic.device.name} may use {port_in_words(nic.name)} "
            "(NCCL_IB_HCA), and that the NIC has its address, GID and routes."
        )
    text = (
        f"carries {share:.0%} as much as the median NIC of its host; "
        f"the limit is {limits.traffic_share:.0%}"
    )
    return Finding(
        kind="rail_asymmetry",
        severity="warning",
        culprit=words.near_end(nic) if culprit is nic and nic.device.nameless else culprit,
        also=[*nics],
        summary=summary,
        action=action,
        began_at=view.now - limits.lasting,
        evidence=[measure(nic, "tx_bytes", share, limits.traffic_share, "ratio", text)],
        inputs=either_end(nics[:64], *BYTES),
        clear_after=limits.clear_after,
        opens=_slow_seconds(view, nic, limits) >= limits.lasting,
        wait=30,  # the other hosts of its job may be a reading behind
        causes=[culprit],
        suspects=culprit.ports if isinstance(culprit, Device) else [],
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "rail_asymmetry",
            "pressure",
            "A NIC, host or leaf is slower than comparable ones",
            inhibited_by=chronic.INHIBITED_BY,
            chronic=True,
            drains=True,
        ),
    ),
    needs=(*backpressure.SIGNALS, "tx_bytes"),
    slow=True,
    also_takes=("congestion",),
)
