"""Measure how much of the time each port is held back by its peer, from either end's counters.

PFC pause time and InfiniBand's XmitWait give the share itself. Frame counts give only an upper
bound, since a frame may pause for any time up to its longest; they count with stalled traffic.

Arrays here have two rows. `OUT` is about what a port sends, which its peer may hold back; `IN`
is about what it receives, and may hold back itself.
"""

import numpy as np

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Input, measure
from fabricmon.detect.tracing import Hold, Pressure
from fabricmon.detect.view import View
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
STUCK = 0.98  # of the time
BUSY_PAUSING = 0.25  # the share assumed where there are that many frames, yet traffic moves


def both_ends(view: View, values: Array) -> Array:
    """Return the higher figure of a link's two ends. What one port sends, its peer receives."""
    return np.fmax(values, view.far(values)[::-1])


def acute(view: View, threshold: float, samples: int) -> Pressure:
    """Measure the latest readings. Pressure is strong if `samples` in a row reach `threshold`."""
    bit_seconds = 1 / view.speed_bps
    time = np.array([view.recent(*names) for names in TIME])
    time[OUT] = np.fmax(time[OUT], view.recent(WAIT) * view.table.wait_tick_bits * bit_seconds)
    frames = np.array([view.recent(*names) for names in FRAMES]) * LONGEST_PAUSE_BITS * bit_seconds
    load = np.array([view.recent(name) for name in BYTES])[:, :samples] * 8 * bit_seconds
    tripped = both_ends(view, np.array([(view.recent(name) > 0).any(0) for name in EVENTS]))

    busiest = both_ends(view, load.max(1))
    least, most = (both_ends(view, f(time[:, :samples], axis=1)) for f in (np.min, np.fmax.reduce))
    framed = both_ends(view, frames[:, :samples].min(1)) >= MOSTLY_PAUSED
    lately_framed = both_ends(view, np.fmax.reduce(frames[:, :samples], axis=1))
    stalled = both_ends(view, np.fmin.reduce(load, axis=1)) < STALLED
    guessed = np.where(
        lately_framed >= MOSTLY_PAUSED, np.where(stalled, 1, BUSY_PAUSING), 0 * lately_framed
    )

    untimed = np.isnan(most)
    strong = (least >= threshold) | (untimed & framed & (busiest < STALLED)) | tripped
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
        share = np.where(untimed, BUSY_PAUSING * np.minimum(bound, 1) ** 2, share)
        framed = np.array([view.seconds_above(MOSTLY_PAUSED * frames, window, *n) for n in FRAMES])
        above = np.where(untimed, framed, above)
    lately = view.once(acute, MOSTLY_PAUSED, 3).share
    return Pressure(
        share=np.where(lately < threshold / 4, np.minimum(share, lately), share),
        strong=(both_ends(view, above) >= lasting) & (lately >= threshold / 2) & view.up,
        frozen=np.zeros(share.shape, bool),
        load=load(view, window),
    )


def load(view: View, window: float) -> Array:
    """Return the mean traffic, as a share of the line rate."""
    rates = np.array([view.mean_rate(window, name) for name in BYTES])
    return both_ends(view, rates * 8 / view.speed_bps)


def inputs(hold: Hold) -> list[Input]:
    """Return the counters that can show whether this hold goes on."""
    return [
        (port, signal)
        for way, port in ((OUT, hold.waiter), (IN, hold.holder))
        if port
        for signal in (*TIME[way], *FRAMES[way], EVENTS[way], *([WAIT] if way == OUT else []))
    ]


def evidence(view: View, hold: Hold, threshold: float) -> Evidence:
    """Name the counter that shows the hold, and say plainly when the share is only inferred."""
    known = [(port, signal) for port, signal in inputs(hold) if view.knows(port, signal)]
    for port, signal in known:
        if signal in EVENTS and (view.recent(signal)[:, port.row] > 0).any():
            return measure(port, signal, 1, 1, "events", "its pause watchdog has tripped")
    known.sort(key=lambda pair: pair[1] in (*ALL_FRAMES, *EVENTS))
    port, signal = known[0] if known else inputs(hold)[0]
    verb = "was held back" if port is hold.waiter else "held its peer back"
    text = f"{verb} {hold.share:.0%} of the time; limit {threshold:.0%}"
    if signal in ALL_FRAMES:
        text = (
            f"{verb} by enough pause frames to stop the link all the time; "
            f"traffic is at {hold.load:.1%} of the line rate"
        )
    return measure(port, signal or WAIT, hold.share, threshold, "ratio", text)
