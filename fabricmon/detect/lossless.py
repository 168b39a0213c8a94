"""Find a switch with ECN off and a port with PFC off, from how they behave under congestion.

A filling queue first marks packets, so that their senders slow down. Then it pauses its
neighbours, and only then drops. A device that skips one of these steps has it turned off.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fabricmon.detect import backpressure
from fabricmon.detect.backpressure import BUSY_FRAME, FRAMES, STUCK_FRAME
from fabricmon.detect.finding import Finding, Proof, measure
from fabricmon.detect.tracing import Pressure, Root, Trace
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Port
from fabricmon.fabric.table import Array
from fabricmon.model.duration import format_duration
from fabricmon.util.group_by import group_by
from fabricmon.util.text import counted

MARKS, CNPS = "ecn_marked_tx_packets", "cnp_handled"
RX_DROPS = ("rx_discards", "rx_priority_discards")
FAN_IN = 8  # so many times longer than a way out may the senders that share it wait
WAIT = 30.0


def without_ecn(view: View, window: float, least: float) -> list[list[Root]]:
    """Return the links that are paused for `least` seconds with no mark, by their likely cause."""
    unmarked = view.ports(_unmarked(view, window, least))
    unnotified = view.ports(_unnotified(view, window, 2 * least))
    if not unmarked and not unnotified:
        return []
    share = view.once(backpressure.held_seconds, window, BUSY_FRAME) / window
    never = np.zeros(share.shape, bool)
    pressure = Pressure(share, never, never, view.once(backpressure.load, window))
    trace = Trace(view, pressure, weak=least / window)
    by_switch = group_by(unmarked, lambda port: port.peer and port.peer.device)
    groups = [[Root("switch", trace.hold(p, OUT)) for p in ports] for ports in by_switch.values()]
    if unnotified and not groups:
        groups = [[Root("blind", trace.hold(nic, OUT)) for nic in unnotified]]
    for roots in groups:
        roots.sort(key=lambda root: -root.hold.share)
    trace.find_victims([(root, root.hold) for roots in groups for root in roots])
    return groups


def _unmarked(view: View, window: float, least: float) -> Array:
    """Select the ports paused by a switch that marks nothing, and does not just pass pauses on."""
    marked, leaf = _has_counted(view, MARKS), view.on_leaf
    if not marked.any():
        return marked
    # Some fabrics run without ECN, or have it on one tier only.
    expected = np.where(leaf, (marked & leaf).any(), (marked & ~leaf).any())
    silent = expected & (view.device_max(view.total(window, MARKS)) == 0)
    held = view.once(backpressure.held_seconds, window, BUSY_FRAME)[IN]
    stalled = view.device_max(_has_stalled(view, window)) > 0
    if not (pausing := silent & view.up & (held >= least) & ~stalled).any():
        return view.far(pausing)
    # The ways out may have been read earlier, and are given the benefit of the doubt.
    longer = window + 2 * view.slowest_interval
    passed_on = np.nan_to_num(backpressure.held_seconds(view, longer, STUCK_FRAME)[OUT])
    # A neighbour that marks keeps its pauses short, so they do not pile up behind it.
    passed_on *= np.where(view.far(silent | view.table.on_host), FAN_IN, 2)
    return view.far(pausing & (view.device_max(held) > view.device_max(passed_on)))


def _unnotified(view: View, window: float, least: float) -> Array:
    """Select the NICs that are paused by an unwatched switch, and get no CNP."""
    unwatched = view.table.on_host & view.up & ~view.far(view.fresh) & _has_counted(view, CNPS)
    if not unwatched.any():
        return unwatched
    held = view.once(backpressure.held_seconds, window, BUSY_FRAME)[OUT]
    selected: Array = unwatched & (held >= least) & (view.total(window, CNPS) == 0)
    if selected.sum() < 2 or _has_stalled(view, window).any():
        return np.zeros(view.size, bool)
    # The pauses of a slow or stuck NIC reach senders that rightly get no CNP.
    by_nics = backpressure.held_seconds(view, window + view.slowest_interval, BUSY_FRAME)[IN]
    selected &= not (by_nics[view.table.on_host] >= least / FAN_IN).any()
    return selected


def _has_stalled(view: View, window: float) -> Array:
    """Select the ports that stood still in the window. A queue that is stuck sends no marks."""
    view.stalls.reserve(view.size)
    seen_at = view.stalls.seen_at[:, : view.size].max(0)
    stalled: Array = view.now - seen_at <= window + 2 * view.slowest_interval
    return stalled


def _has_counted(view: View, *signals: str) -> Array:
    """Select the ports on which one of these counters has ever moved."""
    moved = np.zeros(view.size, bool)
    for counter in view.counters(*signals):
        moved |= counter.read(view.size, lambda each, at: each.total[at] > 0)
    return moved


def ecn_findings(
    view: View, window: float, least: float, clear_after: float, ruled_out: tuple[str, ...]
) -> Iterator[Finding]:
    for roots in view.once(without_ecn, window, least):
        holds, seen = [root.hold for root in roots], roots[0].type == "switch"
        switches = Counter(hold.holder.device for hold in holds if hold.holder)
        switch = switches.most_common(1)[0][0] if switches else None
        name, ports = switch.name if switch else "their leaves", [hold.port for hold in holds]
        if switch and seen:
            text = f"{name} pauses {counted(len(holds), 'link')} but marks no packet"
            action = f"Compare the ECN settings of {name} with those of its neighbours."
            inputs, signal = switch.ports, MARKS
        else:
            text = f"{len(holds):,} NICs ({words.some(ports)}) are paused but get no CNP"
            action = f"Check the ECN settings of {name}, and then of the switches above."
            inputs, signal = ports[:64], CNPS
        yield Finding(
            kind="congestion",
            severity="warning",
            culprit=switch or ports[0],
            also=[*ports],
            vague=not seen,
            summary=f"ECN seems to be off: {text}",
            action=f"{action} If they are right, look for a queue that is stuck.",
            began_at=backpressure.held_since(view, holds[0], window),
            evidence=[backpressure.evidence(view, hold, least / window) for hold in holds[:8]]
            + roots[0].path(),
            inputs=[(port, signal) for port in inputs],
            clear_after=clear_after,
            proof=Proof((signal,), 1),
            wait=WAIT + view.slowest_interval,  # a way out that is paused may yet be read
            causes=[switch] if switch and seen else [],
            victims=[port for root in roots for port in root.victims],
            ruled_out=ruled_out,
        )


def without_pfc(view: View, window: float, least: float) -> list[Port]:
    """Return the ports that drop `least` packets on receipt with no pause, on a lossless device."""
    drops = view.total(window, *RX_DROPS) >= least
    if not drops.any():
        return []
    pauses = view.total(window, *FRAMES[IN])
    # Filters drop packets too. A full buffer also marks packets, or pauses other senders.
    congested = view.device_max(np.fmax(pauses, view.total(window, MARKS))) > 0
    lossless = view.device_max(_has_counted(view, *FRAMES[IN])) > 0
    return view.ports(view.up & drops & (pauses == 0) & congested & lossless)


def pfc_findings(
    view: View, window: float, least: float, clear_after: float, ruled_out: tuple[str, ...]
) -> Iterator[Finding]:
    for ports in group_by(without_pfc(view, window, least), lambda port: port.device).values():
        first = ports[0]
        count, signal = max(
            (np.nan_to_num(view.once(View.total, window, name)[first.row]), name)
            for name in RX_DROPS
        )
        text = f"dropped {count:,.0f} packets in {format_duration(window)} and sent no pause"
        others = f", like {counted(len(ports) - 1, 'other port')}" if len(ports) > 1 else ""
        yield Finding(
            kind="congestion",
            severity="warning",
            culprit=first,
            also=[*ports],
            interchangeable=True,
            summary=f"PFC seems to be off: {first} {text}{others}",
            action=f"Turn on PFC for the RDMA priority on {words.some(ports)}, and check that RDMA "
            "traffic is mapped to that priority there.",
            began_at=view.now,
            evidence=[measure(first, signal, count, least, "packets", text)],
            inputs=[(port, signal) for port in ports[:64]],
            clear_after=clear_after,
            proof=Proof(FRAMES[IN], 1),
            wait=WAIT,
            causes=ports,
            ruled_out=ruled_out,
        )
