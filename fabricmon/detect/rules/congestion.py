"""Traffic that is delayed, dropped or retransmitted for minutes.

ECN marks and CNPs are congestion control at work, so only their absence is a sign of a fault.
"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from fabricmon.detect import backpressure, chronic, lossless
from fabricmon.detect.bottleneck import INHIBITED_BY, Bottleneck, ChronicSettings, at_fault
from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.rules.pause_storm import STORMS
from fabricmon.detect.view import View
from fabricmon.util.group_by import group_by
from fabricmon.util.text import counted

DROPS = (*lossless.RX_DROPS, "tx_discards", "tx_queue_discards")
# Packets out of sequence are left out: adaptive routing reorders them by design.
RESENDS = ("retransmits", "ack_timeouts", "sequence_naks")

Rate = Annotated[float, Field(gt=0)]


class Thresholds(ChronicSettings):
    drops_per_second: Rate = 100
    """Discarded packets a second that warn. Healthy switches discard a few stray ones too."""
    resends_per_second: Rate = 10
    """RDMA retransmissions, timeouts or sequence errors a second that warn."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    for bottleneck in view.once(chronic.bottlenecks, limits):
        if bottleneck.shape in ("link", "widespread"):
            yield bottleneck.finding(view, limits, "congestion", *_words(bottleneck))
    # No lost link keeps a switch from marking, and no fault at all keeps a port from pausing.
    window, anything = limits.window, INHIBITED_BY
    no_storm = tuple(kind for kind in anything if kind not in STORMS)
    yield from lossless.ecn_findings(
        view, window, limits.least_seconds, limits.clear_after, no_storm
    )
    least_drops = limits.drops_per_second * window
    yield from lossless.pfc_findings(view, window, least_drops, limits.clear_after, anything)
    yield from _losses(view, DROPS, limits.drops_per_second, limits)
    yield from _losses(view, RESENDS, limits.resends_per_second, limits)


def _words(bottleneck: Bottleneck) -> tuple[str, str]:
    root = bottleneck.roots[0]
    hold = root.hold
    if bottleneck.shape == "widespread":
        return (
            f"Congestion on {counted(len(bottleneck.roots), 'link')}, worst at {hold.port}",
            "No single link is the cause. Check the load, and run `fabricmon audit` to check the "
            "ECN and PFC settings.",
        )
    if root.type == "full":
        place = bottleneck.culprit.place
        return (
            f"Congestion: {place} is saturated, and delays the links that feed it",
            "Spread the load: check hashing or adaptive routing, and where the jobs are placed.",
        )
    holder = hold.holder or "its switch"
    action = f"Look at the queues and buffers of {holder}."
    if hold.holder and hold.holder.device.kind == "host":
        action = f"Check the PCIe link, NUMA placement and memory load behind {holder}."
    waiter = hold.waiter or "its switch port"
    return f"Congestion: {holder} holds back {waiter} for {hold.share:.0%} of the time", action


def _losses(
    view: View, signals: tuple[str, ...], limit: float, limits: Thresholds
) -> Iterator[Finding]:
    moving = [c for c in view.counters(*signals) if c.minutes and c.minutes.used > 1]
    if not moving:
        return
    window = limits.window
    lately = np.fmax.reduce(view.recent(*signals), axis=0)
    rates = view.mean_rate(window, *signals)
    lasting = view.seconds_above(np.full(view.size, limit), window, *signals) >= limits.lasting
    ports = view.ports(view.up & (lately >= limit / 2) & (rates >= limit / 2))
    ports.sort(key=lambda port: (not lasting[port.row], -rates[port.row]))
    by_device = group_by(ports, lambda port: port.device)
    # A loss anywhere on their path has packets retransmitted, so those ports share a cause.
    together = signals is RESENDS or len(by_device) >= chronic.WIDESPREAD
    by_onset = chronic.outbreaks(view, ports)
    if together and len(by_onset) > 1:
        order = {port: position for position, port in enumerate(ports)}
        groups = [(onset, sorted(new, key=order.__getitem__)) for onset, new in by_onset.items()]
    else:
        parts = [ports] if together else by_device.values()
        groups = [(view.now - limits.lasting, part) for part in parts if part]
    for began_at, group in groups:
        worst, rate = group[0], rates[group[0].row]
        signal = max(signals, key=lambda s: np.nan_to_num(view.mean_rate(window, s)[worst.row]))
        text = f"{'retransmits' if signals is RESENDS else 'drops'} {rate:,.0f} packets a second"
        others = f", and is the worst of {len(group):,} ports" if len(group) > 1 else ""
        near = {end.device for port in group for end in port.ends if end.device.kind != "host"}
        yield Finding(
            kind="congestion",
            severity="warning",
            culprit=worst,
            also=[*group],
            interchangeable=True,
            summary=f"Congestion: {worst} {text}{others}",
            action="Check that RDMA traffic is on a lossless priority with enough headroom "
            "(`fabricmon audit`), and look for discards and errors along its path.",
            began_at=began_at,
            evidence=[
                measure(worst, signal, rate, limit, "packets/s", f"{text}; the limit is {limit:g}")
            ],
            inputs=[(port, signal) for port in group[:64]],
            clear_after=limits.clear_after,
            opens=bool(lasting[worst.row]),
            wait=30,
            causes=[] if signals is RESENDS else at_fault(group, widespread=together),
            victims=group[1:],
            # Other congestion explains packets that are sent again, unless these began later.
            ruled_out=() if signals is RESENDS and began_at == groups[0][0] else ("congestion",),
            suspects=[port for device in near for port in device.ports if signals is RESENDS],
        )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "congestion",
            "pressure",
            "Traffic is delayed, dropped or retransmitted for minutes",
            inhibited_by=INHIBITED_BY,
            chronic=True,
            drains=True,
        ),
    ),
    needs=(*backpressure.SIGNALS, *DROPS, *RESENDS),
    slow=True,
)
