"""Find the links that stand still, even for seconds, and follow each stall to where it starts.

A link that only shares a busy way out still gets its turn. So a stall is not a long wait, but a
wait in which next to nothing is sent, or one so long that InfiniBand discards the waiting packets.
"""

import numpy as np

from fabricmon.detect import backpressure
from fabricmon.detect.alert import Evidence
from fabricmon.detect.backpressure import STILL, STUCK, STUCK_FRAME, both_ends
from fabricmon.detect.finding import measure
from fabricmon.detect.stall_log import RECURS_WITHIN
from fabricmon.detect.tracing import FULL, NOISE, Cells, Hold, Pressure, Root, Trace
from fabricmon.detect.view import View
from fabricmon.fabric.count.totals import RECENT_SAMPLES
from fabricmon.fabric.count.windows import MINUTE_BUCKET, MINUTES_KEPT
from fabricmon.fabric.health.traffic import IN, OUT, WAIT
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import NEVER, Array
from fabricmon.fabric.view import median_known

SHORTEST = 5.0  # seconds; RDMA senders with a short timeout give up soon after
TRACE_SECONDS = 1.0  # the shortest hold that counts beside other evidence
MIN_DISCARDS = 20  # in one reading
STALLED_DISCARDS = 25  # for each second of waiting
INCAST = 0.6  # of the line rate, in a bucket that an incast may fill only in part
EXPLAINS = 0.4  # a cause lasts as long as its effect, but two readings may each have half of it


def note_stalls(view: View, pressure: Pressure, threshold: float) -> None:
    """Enter what the latest readings show into the log. `pressure` has the lasting stalls."""
    log = view.stalls
    log.reserve(view.size)
    time, frames, load = (each[:, 0] for each in view.once(backpressure.latest))
    untimed = np.isnan(both_ends(view, time))
    share = np.minimum(np.where(untimed, frames * STUCK_FRAME, time), 1)
    read_at, interval = view.last_read(*backpressure.SIGNALS)
    seconds = share * interval
    waiting = share / np.maximum(share + load, 1e-9)  # of the time that there was data to send

    by_host = view.to_host
    # Without congestion control, a sender among ten waits nine tenths of its time. And frames
    # overstate such waiting.
    needed = np.where(by_host | (_has_ecn(view) & ~untimed), threshold, max(threshold, STUCK))
    # A congested switch may pause its idle links too, which harms nobody.
    in_use = np.fmax.reduce(view.once(backpressure.latest).load, axis=1) >= STILL
    # Behind congestion, a light sender also waits more than it sends, but not for most of the time.
    blocked = in_use & (share >= EXPLAINS)
    brief = (seconds >= SHORTEST) & (waiting >= needed) & (by_host | blocked)
    # A NIC that has stalled is known for it, so a shorter burst is enough to show that it goes on.
    known = by_host & (view.now - log.seen_at[:, : view.size] <= RECURS_WITHIN)
    brief |= known & (seconds >= TRACE_SECONDS) & (share >= NOISE) & (share >= load)
    discarded = np.zeros(share.shape, bool)
    for counter in view.counters(WAIT):  # only InfiniBand has it, if only at its ceiling
        infiniband = counter.read(view.size, lambda each, at: each.until[at] > NEVER)
        discards = view.recent("tx_discards")[0] * view.last_read("tx_discards")[1]
        # A congested port goes on sending, and loses only a packet here and there.
        trickle = discards < STALLED_DISCARDS * seconds[OUT]
        flowing = (load[OUT] > share[OUT]) & (trickle | (load[OUT] + share[OUT] >= FULL))
        discarded[OUT] = infiniband & (discards >= MIN_DISCARDS) & ~flowing
    if not (seen := brief | discarded | pressure.strong).any():
        return
    # A link that has just been down discards packets, and may pause as well.
    settled = view.trained_at < read_at - 2 * interval
    seen &= view.up & view.fresh & (pressure.strong | settled)
    end = both_ends(view, np.where(seen, read_at, NEVER))
    latest = seen & (read_at >= end)
    start = read_at - interval
    log.note(
        both_ends(view, np.where(latest, start, NEVER)),
        end,
        both_ends(view, np.where(latest, np.nan_to_num(seconds), 0)),
        both_ends(view, seen & (pressure.frozen | discarded | (load < STILL))),
        both_ends(view, seen & discarded),
    )


def _has_ecn(view: View) -> bool:
    return any(c.totals.total.any() for c in view.counters("cnp_handled", "ecn_marked_tx_packets"))


def traced_for(view: View) -> float:
    """Return for how many seconds after its end a stall is followed to its source."""
    return min(RECENT_SAMPLES * view.slowest_interval + MINUTE_BUCKET, MINUTES_KEPT / 2)


class StallTrace(Trace):
    """A trace over the last minutes, since the ports along a path are read at different times."""

    def __init__(self, view: View, now: Pressure) -> None:
        """`now` is the pressure of the latest readings."""
        self.now, log = now, view.stalls
        seen_at, seconds, frozen, discarded = (
            each[:, : view.size] for each in (log.seen_at, log.seconds, log.frozen, log.discarded)
        )
        # What explains a stall may have been read earlier, and must be remembered for longer.
        self._seen_at, self._slack = seen_at, 2 * view.slowest_interval + MINUTE_BUCKET
        window = self._window = traced_for(view) + self._slack
        self._stalled = (view.now - seen_at <= window) & view.up | now.strong
        self._discarded = self._stalled & discarded
        self._peak, self._excess = _unusual_holds(view, window)
        self._seconds = np.where(self._stalled, seconds, self._excess)
        felt = self._stalled | (self._excess >= TRACE_SECONDS)
        share = np.fmax(self._peak, now.share)
        # A link that waits no more than it always does is no victim.
        felt |= share >= EXPLAINS
        # A NIC that is reset stops for a moment before its link drops.
        traced = (view.now - seen_at <= traced_for(view)) & (seen_at > view.trained_at)
        pressure = Pressure(
            share=np.where(felt, np.fmax(share, NOISE), 0 * now.share),
            strong=self._stalled & traced | now.strong,
            frozen=self._stalled & frozen,
            load=now.load,
        )
        super().__init__(view, pressure, NOISE)
        waited = (self._excess >= TRACE_SECONDS) | (self._peak >= EXPLAINS)
        # These discard what they should send, although nothing holds them back.
        self._stuck = self._discarded & (now.share >= 0) & ~waited
        self._stuck[IN] = False

    def seconds(self, hold: Hold) -> float:
        """Return for how long the link stood still."""
        return float(self._seconds.item(hold.cell))

    def longest_stall(self, senders: list[Port]) -> float:
        """Return for how long the worst of these ports stood still, or 0 if none has stalled."""
        cells = OUT, np.array([port.row for port in senders], np.intp)
        return float(self._seconds[cells].max(where=self.pressure.strong[cells], initial=0))

    def discarded(self, hold: Hold) -> bool:
        return bool(self._discarded.item(hold.cell))

    def evidence(self, hold: Hold) -> Evidence:
        """Describe a stall that is over, or too short for two readings."""
        port, signal = backpressure.witness(self.view, hold)
        seconds = self.seconds(hold)
        text = f"{'was held' if port is hold.waiter else 'held its peer'} back for {seconds:.0f} s"
        if self.discarded(hold):
            text += "; packets that waited to be sent were discarded"
        return measure(port, signal, seconds, SHORTEST, "seconds", text)

    def _ends_at(self, hold: Hold) -> Root | None:
        return Root("stuck", hold) if self._stuck[hold.cell] else super()._ends_at(hold)

    def _passed_on(self) -> Array:
        passed_on: Array = super()._passed_on() & ~self._stuck
        return passed_on

    def _rank(self, outs: Array) -> list[Array]:
        """Put the surest evidence first."""
        figures = self._discarded, self._stalled, self.view.to_host, self._seconds
        return [*(each[OUT, outs].astype(float) for each in figures), *super()._rank(outs)]

    def _explains(self, outs: Array, holds: Cells) -> Array:
        """Return whether each way out stood still as well as its hold."""
        table, cells = self.view.table, (OUT, outs)
        by_host = self.view.to_host[cells]
        # A stall that ended does not explain a hold that went on without it.
        in_time = self._seen_at[cells] >= self._seen_at[holds] - self._slack
        ends = np.array([outs, table.peer[outs]])
        span = np.max(
            table.interval[ends], 0, where=table.heard[ends] > NEVER, initial=MINUTE_BUCKET
        )
        enough = self._excess[cells] >= EXPLAINS * np.minimum(self._seconds[holds], span)
        # A NIC that always holds back is slow, and stops nobody.
        enough |= (self._peak[cells] >= EXPLAINS) & ~by_host
        # Packets further along would have waited longer, and been discarded first.
        too_mild = self._discarded[holds] & ~(self._discarded[cells] | by_host)
        explains: Array = np.where(self._stalled[cells], in_time, enough) & ~too_mild
        return explains

    def _full_ways_out(self, ports: list[Port]) -> list[Port]:
        """Include those that were full when the stall was, since an incast is soon over."""
        rows = np.array([port.row for port in ports], np.intp)
        loads = backpressure.load_by_bucket(self.view, OUT, rows, self._window)
        earlier = self.view.fabric.ports.at(rows[(loads >= INCAST).any(0)])
        return list(dict.fromkeys([*super()._full_ways_out(ports), *earlier]))

    def has_been_read(self, switch: Device, since: float) -> bool:
        """Return whether the switch's readings reach up to this time."""
        rows = [port.row for port in switch.ports if self.view.fresh[port.row]]
        table = self.view.table
        return bool((table.heard[rows] >= since).all())


def _unusual_holds(view: View, window: float) -> tuple[Array, Array]:
    """Return each link's highest share in any bucket, and its most seconds above what is usual."""
    held = backpressure.held_seconds(view, window, STUCK_FRAME) >= TRACE_SECONDS
    peak, excess = np.zeros((2, 2, view.size))
    lately = -1 - int(window / MINUTE_BUCKET)
    for way, chosen in ((OUT, held[OUT]), (IN, held[IN] & (view.table.peer == 0))):
        if (rows := np.flatnonzero(chosen)).size:
            seconds, spans = backpressure.held_by_bucket(view, way, rows, MINUTES_KEPT, STUCK_FRAME)
            shares = seconds / np.where(spans > 0, spans, np.nan)
            usual = np.where(spans.sum(0) > MINUTES_KEPT / 2, median_known(shares, axis=0), 0)
            excess[way, rows] = (seconds - usual * spans)[lately:].max(0)
            peak[way, rows] = (seconds / np.maximum(spans, MINUTE_BUCKET))[lately:].max(0)
    return both_ends(view, peak), both_ends(view, excess)
