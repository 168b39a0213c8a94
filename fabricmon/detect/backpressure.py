"""Measure how much of the time each port is held back by its peer, from either end's counters.

PFC pause time and InfiniBand's XmitWait give the share itself. Frame counts give only an upper
bound, since a frame may pause for any time up to its longest; they count with stalled traffic.

Arrays here have two rows. `OUT` is about what a port sends, which its peer may hold back; `IN`
is about what it receives, and may hold back itself.
"""

from typing import NamedTuple

import numpy as np

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Input, Proof, measure
from fabricmon.detect.tracing import Hold, Pressure
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.health.traffic import BYTES, IN, OUT, TIME, WAIT
from fabricmon.fabric.table import Array

FRAMES = (
    ("pfc_rx_frames", "pfc_rx_all_frames", "pause_rx_frames"),
    ("pfc_tx_frames", "pfc_tx_all_frames", "pause_tx_frames"),
)
ALL_FRAMES = (*FRAMES[OUT], *FRAMES[IN])
EVENTS = ("pfc_watchdog_events", "pfc_storm_events")
SIGNALS = (*TIME[OUT], *TIME[IN], *ALL_FRAMES, *EVENTS, WAIT)

LONGEST_PAUSE_BITS = 65535 * 512
MOSTLY_PAUSED = 0.9  # the share of time that pause frames must be able to cover
STALLED = 0.05  # of the line rate
STILL = 0.001  # of the line rate
IN_USE = 0.005  # of the line rate
STUCK = 0.98  # of the time
CACHE_SHORTFALL = 0.6  # a reading from a cache may cover only this share of its interval
BUSY_PAUSING = 0.25  # the share assumed where there are that many frames, yet traffic moves
# A frame's pause as a share of the longest. A stuck port renews its pause when half of it is spent.
# A busy one ends each pause early, as soon as its buffer has room.
STUCK_FRAME, BUSY_FRAME = 1 / 2, 1 / 6


def both_ends(view: View, values: Array) -> Array:
    """Return the higher figure of a link's two ends. What one port sends, its peer receives."""
    return np.fmax(values, view.far(values)[::-1])


class Latest(NamedTuple):
    """What each port itself has counted in its last readings, by direction, reading and port."""

    time: Array  # the share for which it was held back
    frames: Array  # the share that its pause frames could cover
    load: Array


def latest(view: View) -> Latest:
    bit_seconds = (1 / view.speed_bps).astype(np.float32)
    time = np.array([view.recent(*names) for names in TIME])
    time[OUT] = np.fmax(time[OUT], view.recent(WAIT) * view.table.wait_tick_bits * bit_seconds)
    frames = np.array([view.recent(*names) for names in FRAMES]) * LONGEST_PAUSE_BITS * bit_seconds
    return Latest(time, frames, np.array([view.recent(name) for name in BYTES]) * 8 * bit_seconds)


def acute(view: View, threshold: float, samples: int) -> Pressure:
    """Measure the latest readings. Pressure is strong if `samples` in a row reach `threshold`."""
    time, frames, load = view.once(latest)
    load = load[:, :samples]
    tripped = both_ends(view, np.array([(view.recent(name) > 0).any(0) for name in EVENTS]))

    busiest = both_ends(view, load.max(1))
    least, most = (both_ends(view, f(time[:, :samples], axis=1)) for f in (np.min, np.fmax.reduce))
    framed = both_ends(view, frames[:, :samples].min(1)) >= MOSTLY_PAUSED
    lately_framed = both_ends(view, np.fmax.reduce(frames[:, :samples], axis=1))
    stalled = both_ends(view, np.fmin.reduce(load, axis=1)) < STALLED
    guessed = np.where(
        lately_framed >= MOSTLY_PAUSED,
        np.where(stalled, 1, BUSY_PAUSING),
        BUSY_FRAME * lately_framed,
    )

    untimed = np.isnan(most)
    # Cached counters make a full pause read short and long by turns. But nothing moves in either.
    shut = (least >= threshold * CACHE_SHORTFALL) & (most >= threshold) & (busiest < STILL)
    # A congested switch sends as many frames to a light sender, which still gets its turn.
    starved = busiest < np.where(view.to_host, STALLED, IN_USE)
    strong = (least >= threshold) | shut | (untimed & framed & starved) | tripped
    return Pressure(
        share=np.where(tripped, 1, np.where(untimed, guessed, np.minimum(most, 1))),
        strong=strong & view.up,
        frozen=strong & ((least >= STUCK) | (busiest < STILL) | tripped),
        load=busiest,
    )


def chronic(view: View, threshold: float, lasting: float, window: float) -> Pressure:
    """Measure the last minutes. Pressure is strong after `lasting` seconds at `threshold`."""
    ticks = view.speed_bps / view.table.wait_tick_bits
    frames = view.speed_bps / LONGEST_PAUSE_BITS
    limit = np.full(view.size, threshold)

    share = np.array([view.mean_rate(window, *names) for names in TIME])
    share[OUT] = np.fmax(share[OUT], view.mean_rate(window, WAIT) / ticks)
    share = both_ends(view, np.minimum(share, 1))
    above = np.array([view.seconds_above(limit, window, *names) for names in TIME])
    above[OUT] = np.maximum(above[OUT], view.seconds_above(limit * ticks, window, WAIT))

    if (untimed := np.isnan(share) & view.up).any():
        bound = both_ends(view, np.array([view.mean_rate(window, *n) for n in FRAMES]) / frames)
        share = np.where(untimed, np.minimum(BUSY_FRAME * bound, BUSY_PAUSING), share)
        framed = np.array([view.seconds_above(MOSTLY_PAUSED * frames, window, *n) for n in FRAMES])
        above = np.where(untimed, framed, above)
    lately = view.once(acute, MOSTLY_PAUSED, 3).share
    return Pressure(
        share=np.where(lately < threshold / 4, np.minimum(share, lately), share),
        strong=(both_ends(view, above) >= lasting) & (lately >= threshold / 2) & view.up,
        frozen=np.zeros(share.shape, bool),
        load=view.once(load, window),
    )


def held_seconds(view: View, window: float, frame: float) -> Array:
    """Return for how long each link was held back. A pause frame counts as the share `frame`."""
    seconds = np.array([view.total(window, *names) for names in TIME])
    waited = view.total(window, WAIT) * view.table.wait_tick_bits / view.speed_bps
    seconds[OUT] = np.fmax(seconds[OUT], waited)
    frames = np.array([view.total(window, *names) for names in FRAMES])
    timed = both_ends(view, seconds)
    framed = both_ends(view, frames) * frame * LONGEST_PAUSE_BITS / view.speed_bps
    return np.where(np.isnan(timed), framed, timed)


def _untimed(view: View) -> Array:
    """Select the links on which neither end counts the time that they are held back."""
    untimed: Array = np.isnan(both_ends(view, view.once(latest).time[:, 0]))
    return untimed


def held_by_bucket(
    view: View, way: int, rows: Array, window: float, frame: float
) -> tuple[Array, Array]:
    """Return `held_seconds` of some ports by bucket, and the time that each was counted over."""
    ends = np.array([rows, view.table.peer[rows]])[:: 1 if way == OUT else -1]
    bit_seconds = 1 / view.speed_bps[rows]
    counts = [
        (ends[OUT], TIME[OUT], 1),
        (ends[IN], TIME[IN], 1),
        (ends[OUT], (WAIT,), view.table.wait_tick_bits[ends[OUT]] * bit_seconds),
    ]
    untimed = view.once(_untimed)[way, rows]
    per_frame = untimed * frame * LONGEST_PAUSE_BITS * bit_seconds
    counts += [(ends[end], FRAMES[end], per_frame) for end in (OUT, IN) if untimed.any()]
    held, spans = view.by_bucket(rows, window)
    for ports, names, seconds in counts:
        if view.counters(*names):
            amounts, weights = view.by_bucket(ports, window, *names)
            more = amounts.sum(0) * seconds > held.sum(0)
            np.multiply(amounts, seconds, out=held, where=more)
            np.copyto(spans, weights, where=more)
    return np.minimum(held, spans, out=held), spans


def held_since(view: View, hold: Hold, window: float) -> float:
    """Return when in the window the hold began, to within a bucket."""
    way, row = hold.cell
    held = held_by_bucket(view, way, np.array([row]), window, BUSY_FRAME)[0][:, 0]
    calm = int(np.argmax(held >= held.max() / 4))
    return min(view.now, view.now - window + (calm + 1) * MINUTE_BUCKET * bool(calm))


def load_by_bucket(view: View, way: int, rows: Array, window: float) -> Array:
    """Return the load of some ports by bucket. It is NaN in a bucket without a reading."""
    own, far = (
        view.by_bucket(ports, window, name)
        for ports, name in ((rows, BYTES[way]), (view.table.peer[rows], BYTES[1 - way]))
    )
    amounts, weights = np.where(own[1].any(0), own, far)
    shares: Array = 8 * amounts / np.where(weights > 0, weights, np.nan) / view.speed_bps[rows]
    return shares


def load(view: View, window: float) -> Array:
    """Return the mean traffic, as a share of the line rate."""
    rates = np.array([view.mean_rate(window, name) for name in BYTES])
    return both_ends(view, rates * 8 / view.speed_bps)


def under_load(view: View, hold: Hold) -> Proof:
    """Return the proof that a hold has ended: its link carries at least half of what it did."""
    share = max(hold.load / 2, IN_USE)
    return Proof(BYTES, share * float(np.nan_to_num(view.speed_bps[hold.port.row])) / 8)


def inputs(hold: Hold) -> list[Input]:
    """Return the counters that can show whether this hold goes on."""
    return [
        (port, signal)
        for way, port in ((OUT, hold.waiter), (IN, hold.holder))
        if port
        for signal in (*TIME[way], *FRAMES[way], EVENTS[way], *([WAIT] if way == OUT else []))
    ]


def witness(view: View, hold: Hold) -> Input:
    """Return the counter that shows the hold best."""
    known = [(port, signal) for port, signal in inputs(hold) if view.knows(port, signal)]
    known.sort(key=lambda pair: pair[1] in (*ALL_FRAMES, *EVENTS))
    return known[0] if known else inputs(hold)[0]


def evidence(view: View, hold: Hold, threshold: float) -> Evidence:
    """Name the counter that shows the hold, and say plainly when the share is only inferred."""
    for port, signal in inputs(hold):
        if signal in EVENTS and (view.once(View.recent, signal)[:, port.row] > 0).any():
            return measure(port, signal, 1, 1, "events", "its pause watchdog has tripped")
    port, signal = witness(view, hold)
    verb = "was held back" if port is hold.waiter else "held its peer back"
    text = f"{verb} {hold.share:.0%} of the time; limit {threshold:.0%}"
    if signal in ALL_FRAMES:
        text = (
            f"{verb} by enough pause frames to stop the link all the time; "
            f"traffic is at {hold.load:.1%} of the line rate"
        )
    return measure(port, signal or WAIT, hold.share, threshold, "ratio", text)
