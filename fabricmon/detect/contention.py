"""Tell routine waiting in the switches from waiting that somebody should look at.

Senders that share a way out take turns, so on a busy lossless fabric most links wait at times.
That is how it is meant to work. Each function here selects the ports whose waiting is more.
"""

import numpy as np

from fabricmon.detect import backpressure
from fabricmon.detect.backpressure import BUSY_FRAME, IN_USE
from fabricmon.detect.tracing import MOSTLY_KNOWN, Pressure
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTE_BUCKET, MINUTES_KEPT
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known

SATURATED = 0.9  # of the time, sending or waiting. A job that also computes stays below it.
LIKE_LOAD = 1.25  # loads within this factor of each other are alike
EVEN = 0.05  # the rails of an even job differ by less
FABRIC_NOISE = 1.02  # the load of a whole fabric wanders by this factor
SLOWED = 0.9  # of its earlier traffic


def saturated(view: View, pressure: Pressure) -> Array:
    """Select the ports that never empty their queue, or wait for a switch with such a port.

    Where all the ports of a tier are that busy and mostly sending, the fabric is only well used.
    """
    waiting, load = np.nan_to_num(pressure.share[OUT]), pressure.load[OUT]
    busy = waiting + load
    full: Array = view.up & (busy >= SATURATED)
    if not full.any():
        return full
    stands_out = waiting >= load
    to_host = view.far(view.table.on_host)
    for role in (to_host, ~to_host):
        alike = role & view.up & (busy >= 0)
        others = view.device_sum(alike) - 1
        theirs = view.device_sum(np.where(alike, busy, 0)) - busy
        stands_out |= alike & (busy * others >= LIKE_LOAD * theirs)
    full &= stands_out
    selected: Array = full | view.far(view.device_sum(full) > 0)
    return selected


def unexplained(view: View, pressure: Pressure) -> Array:
    """Select the ports that wait for a switch much longer than any of its ways out is busy."""
    busy = pressure.share[OUT] + pressure.load[OUT]
    known = view.device_sum(view.up & (busy >= 0)) >= MOSTLY_KNOWN * view.device_sum(view.up)
    busiest = np.where(known & view.fresh, view.device_max(busy), np.nan)
    selected: Array = pressure.share[OUT] > 2 * view.far(busiest)
    return selected


def slowed(view: View, pressure: Pressure, window: float, factor: float) -> Array:
    """Select the NICs that wait `factor` times more than they did, although the load is no higher.

    More waiting with more traffic is a new job. Here the traffic has fallen, and not stopped.
    """
    selected = np.zeros(view.size, bool)
    rows = np.flatnonzero(pressure.strong[OUT] & view.table.on_host)
    recent = 1 + int(window / MINUTE_BUCKET)
    if not rows.size or window >= MINUTES_KEPT / 2:
        return selected
    held, _ = backpressure.held_by_bucket(view, OUT, rows, MINUTES_KEPT, BUSY_FRAME)
    loads = backpressure.load_by_bucket(view, OUT, rows, MINUTES_KEPT)
    before = median_known(loads[:-recent], axis=0)
    read = (~np.isnan(loads[:-recent])).sum(0)
    calm = held[:-recent].sum(0) * factor <= pressure.share[OUT, rows] * read * MINUTE_BUCKET
    unbroken = np.fmin.reduce(loads, axis=0) >= np.fmax(before / 4, IN_USE)
    selected[rows] = calm & unbroken & (pressure.load[OUT, rows] <= SLOWED * before)
    # Another job may have come to share the switch, or the path beyond it.
    now, past = (np.nan_to_num(view.once(backpressure.load, s)[IN]) for s in (window, MINUTES_KEPT))
    no_higher = view.far(view.device_sum(now) <= view.device_sum(past))
    selected &= no_higher & (now.sum() <= FABRIC_NOISE * past.sum())
    return selected


def unlike_other_rails(view: View, pressure: Pressure, factor: float) -> Array:
    """Select the NICs of a leaf that wait `factor` times more than their hosts' others.

    Their rail must have no more load than those: a popular receiver makes its rail wait too.
    """
    grid = view.rails.grid
    worse, busier = np.zeros((2, view.size), bool)
    if grid.shape[1] > 2 and view.rails.optimised is not False:
        shares, loads = np.nan_to_num(pressure.share[OUT][grid]), pressure.load[:, grid]
        worse[grid] = shares >= factor * np.sort(shares, axis=1)[:, -2:-1]
        typical = median_known(loads, axis=2)[..., None]
        busier[grid] = (loads > (1 + EVEN) * np.fmax(typical, IN_USE)).any(0)
    # One such NIC has met other traffic on its way. Most of a leaf's have a cause in common.
    worse &= pressure.strong[OUT]
    nics = view.device_sum(view.far(view.table.on_host) & view.up)
    most = view.device_sum(view.far(worse)) >= np.maximum(2, nics / 2)
    return worse & view.far(most & (view.device_sum(view.far(busier)) == 0))


def slow_receivers(view: View, nics: Array, window: float, least: float, share: float) -> Array:
    """Select those `nics` that held back for `least` seconds, with no more load than the others.

    The receiver of a checkpoint holds back too, but takes much more than the others meanwhile.
    """
    selected = np.zeros(view.size, bool)
    grid = view.rails.grid
    held = view.once(backpressure.held_seconds, window, BUSY_FRAME)[IN]
    # A NIC that is reset stops for a moment, with its link still up.
    nics = nics & (view.trained_at < view.now - window)
    hosts, rails = np.nonzero((nics & (held >= least))[grid])
    if hosts.size:
        rows = grid[hosts, rails]
        seconds, spans = backpressure.held_by_bucket(view, IN, rows, window, BUSY_FRAME)
        loads = backpressure.load_by_bucket(view, IN, grid[hosts].ravel(), window)
        loads = loads.reshape(-1, *grid[hosts].shape)
        own = loads[:, np.arange(len(rows)), rails]
        loads[:, np.arange(len(rows)), rails] = np.nan
        others = np.fmax.reduce(loads, axis=(0, 2))
        own = np.where(np.isnan(own), median_known(own, axis=0), own)
        counts = (own <= LIKE_LOAD * others) & (seconds >= share * own * spans)
        selected[rows] = (seconds * counts).sum(0) >= least
    return selected
