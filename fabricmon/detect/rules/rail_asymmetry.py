"""A NIC, host or leaf that is slower than comparable ones.

In a synchronous job a slow rail drags the others down with it, so bytes stay equal and only
back-pressure tells which one is slow. Traffic alone shows a NIC that the job does not use. A
lower speed or width is `link_degraded`.
"""

from collections.abc import Iterator

import numpy as np

from fabricmon.detect import backpressure, chronic
from fabricmon.detect.bottleneck import (
    INHIBITED_BY,
    WINDOW_FACTOR,
    Bottleneck,
    ChronicSettings,
    Lasting,
)
from fabricmon.detect.finding import Finding, Proof, either_end, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import BYTES, IN, OUT
from fabricmon.fabric.names import port_in_words
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rails import is_a_whole_set
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known
from fabricmon.model.settings import Seconds, Share

ENOUGH_RAILS = 4  # with fewer, one quiet NIC is a job on a half of the GPUs
IN_STEP = 0.02  # the rails of an even job are this close to their median
SAME_JOB = 0.1  # the hosts of one job move amounts of data that are this close
IDLE = 0.01  # of what the others carry
PORTS_OF_AN_ADAPTER = 2
EASED = 1.15  # an open alert stays until the share is this far above its limit


class Thresholds(RuleSettings):
    traffic_share: Share = 0.7
    """A NIC is slow when it carries less than this share of what its host's other NICs carry."""
    busy_share: Share = 0.05
    """The share of the line rate that those other NICs must carry. Below it, ratios are noise."""
    lasting: Lasting = 240
    """How long the NIC must be slow. The limits for back-pressure are those of `congestion`."""
    clear_after: Seconds = 300
    """How long the rails must be even under load. An idle NIC gets 4 hours to show that."""


def find(view: View, limits: Thresholds, congestion: ChronicSettings) -> Iterator[Finding]:
    for bottleneck in view.once(chronic.bottlenecks, congestion):
        if bottleneck.shape in ("nic", "host", "leaf"):
            yield bottleneck.finding(view, congestion, "rail_asymmetry", *_words(view, bottleneck))
    if view.rails.grid.shape[1] >= ENOUGH_RAILS:
        yield from _unused(view, limits)
        yield from _slow(view, limits)


def _words(view: View, bottleneck: Bottleneck) -> tuple[str, str]:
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


def _traffic(view: View, window: float) -> Array:
    """Return the bits a second of each NIC that is up, by host and rail."""
    rates = np.array([view.mean_rate(window, name) for name in BYTES])
    # A host reads its NICs at one moment, so its own counts compare better than the switches'.
    bps = 8 * np.fmax.reduce(np.where(np.isnan(rates), view.far(rates)[::-1], rates), axis=0)
    cells: Array = np.where(view.up, bps, np.nan)[view.rails.grid]
    return cells


def _shares(view: View, window: float, least: float) -> tuple[Array, Array]:
    """Return each host's median traffic and, from a load of `least`, its NICs' shares of it."""
    grid, cells = view.rails.grid, view.once(_traffic, window)
    typical = median_known(cells, axis=1)
    busy = typical >= least * median_known(view.speed_bps[grid], axis=1)
    return typical, cells / np.where(busy, typical, np.nan)[:, None]


def _slow(view: View, limits: Thresholds) -> Iterator[Finding]:
    rails = view.rails
    typical, shares = _shares(view, limits.lasting * WINDOW_FACTOR, limits.busy_share)
    known = (~np.isnan(shares)).sum(1)
    # Experts, pipeline stages and caches load the rails unevenly. So a NIC that carries less is
    # slow only in a job that is plainly even: on its own host, and on another with the same load.
    low = (shares < limits.traffic_share * EASED) & (shares >= IDLE)
    in_step = (np.abs(shares - 1) <= IN_STEP).sum(1)
    busy = known >= ENOUGH_RAILS
    even = np.sort(typical[busy & (in_step == known)])
    first, last = (np.searchsorted(even, typical * (1 + side * IN_STEP)) for side in (-1, 1))
    odd = busy & (low.sum(1) == 1) & (in_step == known - 1) & (last > first)
    for rail in np.flatnonzero((low & odd[:, None]).any(0)):
        nics = view.fabric.ports.at(rails.grid[odd & low[:, rail], rail])
        if culprit := _slow_one(view, nics, shares[:, rail] >= limits.traffic_share * EASED):
            yield _finding(view, culprit, nics, float(shares[rails.cells[nics[0]]]), limits)


def _is_odd(idle: Array, known: Array) -> Array:
    """Select the busy hosts with a few idle NICs, unless another host has just the same ones idle.

    That would be the shape of their job.
    """
    odd: Array = idle.any(1) & (4 * idle.sum(1) <= known)
    if odd.any():
        _, pattern, hosts = np.unique(idle[odd], axis=0, return_inverse=True, return_counts=True)
        odd[odd] = hosts[pattern] == 1
    return odd


def _unused(view: View, limits: Thresholds) -> Iterator[Finding]:
    # Carrying nothing at all is plain in less time, and under a lighter load.
    limits = limits.model_copy(
        update={
            "traffic_share": IDLE,
            "busy_share": limits.busy_share / 5,
            "lasting": limits.lasting / 2,
        }
    )
    _, shares = _shares(view, limits.lasting * WINDOW_FACTOR, limits.busy_share)
    rails, idle = view.rails, shares < IDLE
    for host in np.flatnonzero(_is_odd(idle, (~np.isnan(shares)).sum(1))):
        # If no other host shows that these rails are in use, it is the job's shape. That is unless
        # this host is all that we see, and lacks one NIC of a whole set.
        alone = (rails.builds == rails.builds[host]).sum() == 1
        in_use = (shares[:, idle[host]] >= IDLE).any(0).all()
        if in_use or (alone and not is_a_whole_set((shares[host] >= IDLE).sum())):
            nics = view.fabric.ports.at(rails.grid[host, idle[host]])
            # Several ports are one fault only as the ports of one adapter, on different planes.
            if len(nics) <= PORTS_OF_AN_ADAPTER:
                yield _finding(view, nics[0], nics, 0, limits)
    for nics in _unused_in_a_partial_job(view, limits):
        yield _finding(view, nics[0], nics, 0, limits)


def _unused_in_a_partial_job(view: View, limits: Thresholds) -> Iterator[list[Port]]:
    """Yield the idle NICs of a host in a job that uses at most half of each host's NICs.

    Such a host moves as much data as the other hosts of its job, but through fewer NICs.
    """
    grid, cells = view.rails.grid, view.once(_traffic, limits.lasting * WINDOW_FACTOR)
    busiest, total = np.fmax.reduce(cells, axis=1), np.nansum(cells, axis=1)
    used = cells >= IDLE * busiest[:, None]
    count, known = used.sum(1), (~np.isnan(cells)).sum(1)
    busy = busiest >= limits.busy_share * median_known(view.speed_bps[grid], axis=1)
    partial = busy & (2 * count <= known)
    for size in np.unique(count[partial]):
        hosts = np.flatnonzero(partial & (count == size))
        totals = np.sort(total[hosts])
        first, last = (np.searchsorted(totals, total[hosts] * (1 + s * SAME_JOB)) for s in (-1, 1))
        # Another host with as many NICs and as much data would be its partner in a smaller job.
        for host in hosts[last - first == 1]:
            alike = partial & (np.abs(total - total[host]) <= SAME_JOB * total[host])
            wider = used[alike & (count > size) & used[:, used[host]].all(1)]
            if len(wider) >= 2 and (wider == wider[0]).all():
                idle = wider[0] & ~used[host]
                if idle.sum() <= min(size, PORTS_OF_AN_ADAPTER) and (cells[host, idle] >= 0).all():
                    yield view.fabric.ports.at(grid[host, idle])


def _slow_one(view: View, nics: list[Port], working: Array) -> Port | Device | None:
    """Return the NIC or the leaf that is to blame for a rail's slow NICs.

    Several hosts that use one rail less are just one job, unless they are all the hosts of a leaf.
    """
    if len(nics) == 1:
        return nics[0]
    leaves = {nic.peer.device if nic.peer else None for nic in nics}
    if len(leaves) > 1 or not (leaf := leaves.pop()):
        return None
    cells = [view.rails.cells[p.peer] for p in leaf.ports if p.peer in view.rails.cells]
    return None if any(working[host] for host, _ in cells) else leaf


def _slow_seconds(view: View, nic: Port, limits: Thresholds) -> float:
    """Return for how long the NIC was slow while its host was busy, which a mean cannot show."""
    host, rail = view.rails.cells[nic]
    up_since = max(view.table.since[end.row] for end in nic.ends)  # a NIC that is down is not slow
    window = min(limits.lasting * WINDOW_FACTOR + view.interval(nic), view.now - up_since)
    rows = view.rails.grid[host]
    loads = np.fmax(*(backpressure.load_by_bucket(view, way, rows, window) for way in (OUT, IN)))
    # A reading also covers the buckets since the last one, but none of a gap in the watch.
    for _ in range(int(view.interval(nic) / MINUTE_BUCKET + 0.5) - 1):
        loads[:-1] = np.where(np.isnan(loads[:-1]), loads[1:], loads[:-1])
    # A NIC can be idle where most others are too, so then the busiest is the measure.
    is_idle = limits.traffic_share <= IDLE
    typical = np.fmax.reduce(loads[:-1], axis=1) if is_idle else median_known(loads[:-1], axis=1)
    slow = (typical >= limits.busy_share) & (loads[:-1, rail] < limits.traffic_share * typical)
    return float(slow.sum() * MINUTE_BUCKET)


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
        f"carries {share:.0%} as much as the working NICs of its host; "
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
        proof=Proof(BYTES, backpressure.IN_USE * float(view.speed_bps[nic.row]) / 8),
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
            inhibited_by=INHIBITED_BY,
            chronic=True,
            drains=True,
        ),
    ),
    needs=(*backpressure.SIGNALS, "tx_bytes"),
    slow=True,
    also_takes=("congestion",),
)
