"""The figures of each port that a scrape sums up, as arrays by row. NaN means unknown."""

import bisect
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from fabricmon.detect.rules.congestion import DROPS, RESENDS
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.health import speed, traffic
from fabricmon.fabric.health.errors import link_errors
from fabricmon.fabric.health.port_limits import LimitsFor
from fabricmon.fabric.health.state import STATE_NAMES, link_states
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.pace import SLOW_INTERVAL
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.fabric.view import FabricView


class ScrapeView(FabricView):
    """A fabric at the time of a scrape, with the limits that its links are held to."""

    def __init__(self, fabric: Fabric, now: float, limits_for: LimitsFor) -> None:
        super().__init__(fabric, now)
        self.limits_for = limits_for
        self.rows = np.arange(self.size)


Measure = Callable[[ScrapeView], Array]  # by port row

RECENT_SECONDS = 600.0
_JITTER = 0.25  # how early or late a reading may be, as a share of its interval
FLAP_SECONDS = 86400.0
STATES = ("up", "init", "down", "admin_down", "unused", "stale", "unknown")


def rate(view: ScrapeView, counter: Counter) -> Array:
    return traffic.recent_rate(view, view.rows, counter)


def _highest(view: ScrapeView, arrays: Iterable[Array]) -> Array:
    highest = np.full(view.size, np.nan)
    for array in arrays:
        np.fmax(highest, array, out=highest)
    return highest


def _added(view: ScrapeView, arrays: Iterable[Array]) -> Array:
    total = np.full(view.size, np.nan)
    for array in arrays:
        total = np.fmax(np.fmax(total, array), total + array)
    return total


def rate_of(*names: str) -> Measure:
    """Make a measure of a signal's rate over all indexes. Of several signals, take the highest."""
    return lambda view: _highest(
        view, (_added(view, (rate(view, each) for each in view.counters(name))) for name in names)
    )


def _increase(view: ScrapeView, *names: str) -> Array:
    return _highest(view, (_recent_increase(view, each) for each in view.counters(*names)))


def _recent_increase(view: ScrapeView, counter: Counter) -> Array:
    """Sum the last 10 minutes. Of a slow source, take as many readings as fit, but at least one.

    A window that ended now would hold two of its readings at one time and three at another.
    """
    amounts, totals = view.increase(counter, RECENT_SECONDS), counter.totals
    if not (slow := totals.interval >= SLOW_INTERVAL).any():
        return amounts
    slots = totals.slot_map(view.size)
    rows = np.flatnonzero(slow[slots] & ~np.isnan(amounts))
    interval, until = totals.interval[slots[rows]].astype(float), totals.until[slots[rows]]
    readings = np.maximum(np.floor(RECENT_SECONDS / interval + _JITTER), 1)
    since = until - (readings - 1 + _JITTER) * interval
    slowest = interval > RECENT_SECONDS
    for window, part in ((counter.minutes, ~slowest), (counter.hours, slowest)):
        if window and part.any():
            amounts[rows[part]] = window.amounts_since(rows[part], since[part])
    return amounts


tx_bytes, rx_bytes, resends = rate_of("tx_bytes"), rate_of("rx_bytes"), rate_of(*RESENDS)


def discards(view: ScrapeView) -> Array:
    return _increase(view, *DROPS)


def _errors(view: ScrapeView) -> Array:
    return link_errors(view.fabric, view.rows, partial(_increase, view))


def errors(view: ScrapeView) -> Array:
    return view.once(_errors)


def errors_at_both_ends(view: ScrapeView) -> Array:
    own = errors(view)
    return _added(view, (own, view.far(own)))


def _load(view: ScrapeView) -> Array:
    return traffic.load(view, view.rows)


def load(view: ScrapeView) -> Array:
    sent: Array = view.once(_load)[OUT]
    return sent


def xmit_wait(view: ScrapeView) -> Array:
    return traffic.xmit_wait(view, view.rows)


def _held_back(view: ScrapeView) -> Array:
    return traffic.held_back(view, view.rows)


def stalled(view: ScrapeView) -> Array:
    held: Array = view.once(_held_back)[OUT]
    return held


def stalling(view: ScrapeView) -> Array:
    holding: Array = view.once(_held_back)[IN]
    return holding


def flaps(view: ScrapeView) -> Array:
    """Count the recent drops that no shutdown or restart explains."""
    counts = np.where(view.fresh, 0.0, np.nan)
    ports, since = view.ports(view.table.down_count > 0), view.now - FLAP_SECONDS
    recent = [len(port.downs) - bisect.bisect(port.downs, since) for port in ports]
    counts[[port.row for port in ports]] = recent
    return counts


def speed_ratio(view: ScrapeView) -> Array:
    limits = view.limits_for(view.fabric)
    remember_for = limits.values(lambda rules: rules.link_degraded.remember_for)
    expected = speed.expected_speed_bps(view, speed.references(view, remember_for))
    return np.where(view.up & view.fresh, view.table.speed_bps / expected, np.nan)


def optic_temperature(view: ScrapeView) -> Array:
    return view.gauge("optic_temperature_celsius")


def saturated(view: ScrapeView) -> Array:
    stuck = np.zeros(view.size, bool)
    for totals in (counter.totals for counter in view.fabric.counters.values()):
        if totals.saturated.any() and not totals.signal.saturates_when_healthy:
            by_slot = totals.saturated & (totals.fresh_until >= view.now)
            stuck |= by_slot[totals.slot_map(view.size)]
    return stuck.astype(float)


def state(view: ScrapeView) -> Array:
    """Return each port's position in `STATES`, or NaN where only a neighbour has named it."""
    codes = link_states(view.fabric, view.rows, view.now)
    positions = np.full(view.size, np.nan)
    for code, name in STATE_NAMES.items():
        positions[codes == code] = STATES.index(name)
    positions[~view.fresh] = STATES.index("stale")
    return np.where(view.table.heard > NEVER, positions, np.nan)
