"""A switch that loses packets without counting them: more goes in than comes out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fabricmon.detect import backpressure
from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, Proof, measure
from fabricmon.detect.rule import Rule
from fabricmon.detect.rules.congestion import DROPS, RESENDS
from fabricmon.detect.tracing import NOISE
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTE_BUCKET, MINUTES_KEPT
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Device
from fabricmon.fabric.table import Array
from fabricmon.model.settings import Seconds, Share
from fabricmon.util.name_keys import device_key
from fabricmon.util.text import counted

WINDOW = 300.0
MIN_READINGS = 4
MIN_LOST_BYTES = 1e6  # a second; a switch's own processor takes less
COUNTED_LOSSES = (*DROPS, "rx_errors", "crc_errors", "rx_relay_errors", "rx_constraint_errors")
LARGEST_PACKET, PAUSE_FRAME = 9216, 64  # bytes
CLEAR_FACTOR = 10  # by which a loss must exceed the noise of the measurement
PEER_FACTOR = 25  # and the usual imbalance of its tier, in which some switch is always the worst
SKEW_SECONDS = 5.0  # between the first and the last port of one reading
# Ports that nobody reports can make any imbalance. RDMA cannot keep going at such a loss.
PLAUSIBLE = 0.05
EXACT = 1e-3  # an imbalance below this in every reading shows that all ports are in sight


class Thresholds(RuleSettings):
    share: Share = 2e-4
    """The share of its traffic that a switch must lose. RDMA sends hundreds again for each one."""
    clear_after: Seconds = 300
    """How long the switch must pass on all that it takes in, under load."""


class Balance(NamedTuple):
    """The bytes a second that a switch took in, and those that did not come out, by reading."""

    taken: Array
    lost: Array

    @property
    def share(self) -> float:
        return float(self.lost.sum() / max(self.taken.sum(), 1))

    @property
    def is_a_loss(self) -> bool:
        """Whether more is missing than the timing of the readings could explain.

        Ports that are read seconds apart put traffic into the wrong reading, and the next one
        gives it back. Only a rise in traffic leaves a debt. A true loss grows with every byte.
        """
        if np.count_nonzero(self.taken >= MIN_LOST_BYTES) < MIN_READINGS:
            return False
        swing = np.abs(np.cumsum(self.lost - self.share * self.taken)).max()
        debt = max(0, self.taken[-1] - self.taken[0]) * SKEW_SECONDS / MINUTE_BUCKET
        return bool(self.lost.sum() > max(CLEAR_FACTOR * swing, debt))


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    taken, sent = (_of_switch(view, view.mean_rate(WINDOW, n)) for n in ("rx_bytes", "tx_bytes"))
    switches = (view.device_row == np.arange(view.size)) & ~view.table.on_host
    busy = switches & (taken >= MIN_LOST_BYTES) & (sent >= 0)
    lost = np.where(busy, taken - sent, np.nan)
    least = np.maximum(limits.share / 2 * taken, MIN_LOST_BYTES)
    if not (lost >= least).any():
        return
    counted_loss = sum(np.nan_to_num(view.mean_rate(WINDOW, name)) for name in COUNTED_LOSSES)
    pauses = np.nan_to_num(view.mean_rate(WINDOW, *backpressure.FRAMES[OUT]))
    explained = view.device_sum(counted_loss * LARGEST_PACKET + pauses * PAUSE_FRAME)
    for port in view.ports(lost - explained >= least):
        rows = np.array([each.row for each in port.device.ports if view.table.is_cable[each.row]])
        before, *windows = _balances(view, rows)
        if not (now := next((each for each in windows if each.is_a_loss), None)):
            continue
        # The switches of its tier show how well such counters agree.
        tier = busy & (view.on_leaf == view.on_leaf[port.row])
        usual = np.quantile(np.abs(lost[tier]) / taken[tier], 0.5, method="lower")
        resends = _resends(view)
        opens = (
            now.share >= limits.share / (2 if resends else 1)
            and _is_believable(now.share, before, usual, _is_congested(view, rows))
            and _loses_packets(view, rows, now.share)
        )
        yield _finding(view, port.device, now, resends, opens, limits)


def _is_believable(share: float, before: Balance, usual: float, congested: bool) -> bool:
    """Return whether the counters have balanced, on this switch earlier or on those like it."""
    known = len(before.taken) > 1
    if known and (np.abs(before.lost) <= min(EXACT, share / 4) * before.taken).all():
        return True
    # A congested switch has its own alert, and may drop from queues that it does not count.
    is_new = known and not congested and abs(before.share) <= share / CLEAR_FACTOR
    return bool(usual <= share / PEER_FACTOR) and (is_new or share <= PLAUSIBLE)


def _is_congested(view: View, rows: Array) -> bool:
    held = view.once(backpressure.held_seconds, WINDOW, backpressure.BUSY_FRAME)
    return bool((held[IN, rows] >= NOISE * WINDOW).any())


def _of_switch(view: View, rates: Array) -> Array:
    """Sum over each device. It is unknown unless every port that is up has counted."""
    return view.device_sum(np.where(view.up, rates, np.nan_to_num(rates)))


def _balances(view: View, rows: Array) -> tuple[Balance, Balance, Balance]:
    """Return the balance of the oldest busy readings, of the latest ones, and of all."""
    (taken, spans), (sent, sent_spans) = (
        view.by_bucket(rows, MINUTES_KEPT, name) for name in ("rx_bytes", "tx_bytes")
    )
    # The bucket that is being filled may lack some ports.
    span = np.maximum(spans, sent_spans)[:-1].max(1)
    rates = np.array([taken.sum(1), (taken - sent).sum(1)])[:, :-1] / np.maximum(span, 1)
    busy = rates[0] >= MIN_LOST_BYTES
    recent = np.arange(len(span)) >= len(span) - WINDOW / MINUTE_BUCKET
    return (
        Balance(*rates[:, busy & ~recent][:, :MIN_READINGS]),
        Balance(*rates[:, (span > 0) & recent]),
        Balance(*rates[:, span > 0]),
    )


def _loses_packets(view: View, rows: Array, share: float) -> bool:
    """Return whether as large a share of the packets is missing.

    A tunnel that ends here takes away only bytes, and control frames take away hardly any.
    """
    taken, sent = (
        np.nansum(view.once(View.recent, name)[:, rows], dtype=float)
        for name in ("rx_packets", "tx_packets")
    )
    return bool(share / 2 * taken <= taken - sent <= 10 * share * taken)


def _resends(view: View) -> list[Evidence]:
    """Return what the hosts have counted of the loss, if anything."""
    for signal in RESENDS:
        rates = np.nan_to_num(view.once(View.mean_rate, WINDOW, signal))
        if nics := int((rates >= 1).sum()):
            text = f"RDMA packets are being sent again on {counted(nics, 'NIC')}"
            return [Evidence(type="related", text=text)]
    return []


def _finding(
    view: View,
    switch: Device,
    balance: Balance,
    resends: list[Evidence],
    opens: bool,
    limits: Thresholds,
) -> Finding:
    ports = [port for port in switch.ports if view.up[port.row]]
    text = f"{100 * balance.share:.2g}% of the traffic that it took in has not come out"
    bounds = f"over {counted(len(balance.taken), 'sample')}; the limit is {100 * limits.share:.2g}%"
    speed = float(np.nan_to_num(view.speed_bps[[port.row for port in ports]]).max(initial=0))
    return Finding(
        kind="link_errors",
        severity="warning",
        culprit=switch,
        also=[f"silent drops on {device_key(switch.name)}"],
        summary=f"Switch {switch.name} drops packets silently: {text}",
        action=f"Route traffic around {switch.name}. Then look at its internal drop counters and "
        "at its log for parity errors, and restart or replace it.",
        began_at=view.now - WINDOW,
        evidence=[
            measure(switch, None, balance.share, limits.share, "ratio", f"{text} {bounds}"),
            *resends,
        ],
        inputs=[(port, "rx_bytes") for port in ports],
        clear_after=limits.clear_after,
        proof=Proof(("rx_bytes",), backpressure.IN_USE * speed / 8),
        opens=opens,
        wait=MINUTE_BUCKET,
        causes=[switch],
        victims=[port.peer or port for port in ports],
    )


RULE = Rule(find, Thresholds, needs=("switch",), slow=True)
