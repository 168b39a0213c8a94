"""How loaded a link is now, and for how much of the time it is held back.

What one port sends, its peer receives, so each figure is the higher of the two ends' counts. It has
two rows: `OUT` is about what a port sends, and `IN` about what it receives. It is a share from 0 to
1, or NaN if neither end counts it or the link is down.
"""

import numpy as np

from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.totals import Totals
from fabricmon.fabric.table import Array, Index
from fabricmon.fabric.view import FabricView

OUT, IN = 0, 1
BYTES = ("tx_bytes", "rx_bytes")
TIME = (("pfc_rx_seconds", "pause_rx_seconds"), ("pfc_tx_seconds", "pause_tx_seconds"))
WAIT = "xmit_wait_ticks"


def load(view: FabricView, rows: Array) -> Array:
    """Return the traffic of the ports at these rows, as a share of the line rate."""
    ends = np.array([rows, view.table.peer[rows]])
    sent, received = (highest_rate(view, ends, name) * 8 / view.speed_bps[ends] for name in BYTES)
    return _from_either_end(view, rows, sent, received)


def held_back(view: FabricView, rows: Array) -> Array:
    """Return the share of time that each port is held back (`OUT`), and holds its peer (`IN`)."""
    ends = np.array([rows, view.table.peer[rows]])
    paused, pausing = (highest_rate(view, ends, *names) for names in TIME)
    return _from_either_end(view, rows, np.fmax(paused, xmit_wait(view, ends)), pausing)


def xmit_wait(view: FabricView, rows: Array) -> Array:
    """Return the share of time that each port waits for credit, by its own count alone."""
    bits = highest_rate(view, rows, WAIT) * view.table.wait_tick_bits[rows]
    share: Array = np.minimum(bits / view.speed_bps[rows], 1)
    return share


def _from_either_end(view: FabricView, rows: Array, outward: Array, inward: Array) -> Array:
    """Join two figures, each of which has a row for the near ends and one for the far ends."""
    return np.where(view.down[rows], np.nan, np.minimum(np.fmax(outward, inward[::-1]), 1))


def highest_rate(view: FabricView, rows: Array, *names: str) -> Array:
    """Return the highest `recent_rate` among these signals and their indexes."""
    highest = np.full(rows.shape, np.nan)
    for counter in view.counters(*names):
        np.fmax(highest, recent_rate(view, rows, counter), out=highest)
    return highest


def recent_rate(view: FabricView, rows: Array, counter: Counter) -> Array:
    """Return the mean of a counter's latest rates. It is NaN if the newest is stale or unknown."""

    def mean(totals: Totals, slots: Index) -> Array:
        rates = totals.rates[:, slots]
        known = np.isfinite(rates)
        means = np.where(known, rates, 0).sum(0) / np.maximum(known.sum(0), 1)
        return np.where(known[0] & (totals.fresh_until[slots] >= view.now), means, np.nan)

    return counter.read(rows, mean)
