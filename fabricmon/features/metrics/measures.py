"""How each port is doing, in figures that can be compared and added up. NaN means unknown."""

import bisect
from collections.abc import Callable, Iterable

import numpy as np

from fabricmon.detect.backpressure import IN, OUT, TIME, WAIT
from fabricmon.detect.rules.congestion import DROPS, RESENDS
from fabricmon.detect.rules.link_errors import ERRORS
from fabricmon.detect.view import View
from fabricmon.fabric.count.counters import RECENT_SAMPLES, Counter
from fabricmon.fabric.ports import ADMIN_DOWN, DOWN, INIT, UP
from fabricmon.fabric.table import NEVER, Array

Measure = Callable[[View], Array]  # by port row

RECENT_SECONDS = 600.0
FLAP_SECONDS = 86400.0
STATES = ("up", "init", "down", "admin_down", "unused", "stale", "unknown")


def rate(view: View, counter: Counter) -> Array:
    """The mean of the latest rates."""
    rates = counter.rates[:, : counter.used]
    mean = rates.sum(0) / RECENT_SAMPLES
    mean = np.where(np.isnan(mean), rates[0], mean)
    mean[counter.fresh_until[: counter.used] < view.now] = np.nan
    by_row: Array = mean[counter.slot_map(view.size)]
    return by_row


def _highest(view: View, arrays: Iterable[Array]) -> Array:
    highest = np.full(view.size, np.nan)
    for array in arrays:
        np.fmax(highest, array, out=highest)
    return highest


def _added(view: View, arrays: Iterable[Array]) -> Array:
    total = np.full(view.size, np.nan)
    for array in arrays:
        total = np.fmax(np.fmax(total, array), total + array)
    return total


def _highest_rate(view: View, *names: str) -> Array:
    return _highest(view, (rate(view, counter) for counter in view.counters(*names)))


def rate_of(*names: str) -> Measure:
    """Each signal over all of its indexes. Of several, which overlap, the highest."""
    return lambda view: _highest(
        view, (_added(view, (rate(view, each) for each in view.counters(name))) for name in names)
    )


def _increase_of(*names: str) -> Measure:
    def measure(view: View) -> Array:
        counters = view.counters(*names)
        return _highest(view, (view.increase(each, RECENT_SECONDS) for each in counters))

    return measure


tx_bytes, rx_bytes, resends = rate_of("tx_bytes"), rate_of("rx_bytes"), rate_of(*RESENDS)
errors, discards = _increase_of(*ERRORS), _increase_of(*DROPS)


def link_errors(view: View) -> Array:
    own = view.once(errors)
    return _added(view, (own, view.far(own)))


def load(view: View) -> Array:
    return np.where(view.up, view.once(tx_bytes) * 8 / view.speed_bps, np.nan)


def xmit_wait(view: View) -> Array:
    share: Array = _highest_rate(view, WAIT) * view.table.wait_tick_bits / view.speed_bps
    return np.minimum(share, 1)


def stalled(view: View) -> Array:
    """The share of time that the peer held this port back, by either end's count."""
    own = np.fmax(_highest_rate(view, *TIME[OUT]), view.once(xmit_wait))
    return _share_while_up(view, np.fmax(own, view.far(_highest_rate(view, *TIME[IN]))))


def stalling(view: View) -> Array:
    """The share of time that this port held its peer back."""
    own = _highest_rate(view, *TIME[IN])
    return _share_while_up(view, np.fmax(own, view.far(view.once(stalled))))


def _share_while_up(view: View, share: Array) -> Array:
    return np.where(view.up, np.minimum(share, 1), np.nan)


def flaps(view: View) -> Array:
    """Drops that no shutdown or restart explains."""
    counts = np.where(view.fresh, 0.0, np.nan)
    ports, since = view.ports(view.table.down_count > 0), view.now - FLAP_SECONDS
    recent = [len(port.downs) - bisect.bisect(port.downs, since) for port in ports]
    counts[[port.row for port in ports]] = recent
    return counts


def speed_ratio(view: View) -> Array:
    table = view.table
    best = np.fmax(table.best_speed_bps, table.planned_speed_bps)
    return np.where(view.up & view.fresh, table.speed_bps / best, np.nan)


def raw_ber(view: View) -> Array:
    corrected = _highest_rate(view, "fec_bit_errors") / view.speed_bps
    ber = np.where(np.isnan(corrected), view.gauge("raw_ber"), corrected)
    return np.where(view.up, ber, np.nan)


def optic_margin(view: View) -> Array:
    dimmest = np.fmin.reduce(view.lanes("optic_rx_dbm"), axis=0)
    return np.where(view.up, dimmest - view.gauge("optic_rx_low_alarm_dbm"), np.nan)


def optic_fade(view: View) -> Array:
    falls = view.lanes("optic_rx_dbm", "usual") - view.lanes("optic_rx_dbm")
    return np.where(view.up, np.fmax.reduce(falls, axis=0), np.nan)


def optic_temperature(view: View) -> Array:
    return view.gauge("optic_temperature_celsius")


def saturated(view: View) -> Array:
    stuck = np.zeros(view.size, bool)
    for counter in view.fabric.counters.values():
        if counter.saturated.any():
            stuck |= (counter.saturated & (counter.fresh_until >= view.now))[
                counter.slot_map(view.size)
            ]
    return stuck.astype(float)


def state(view: View) -> Array:
    """A position in `STATES`. Unknown for a port that only its neighbour has spoken of."""
    table = view.table
    expected = table.seen_up | (table.peer > 0) | table.planned
    down = table.state == DOWN
    conditions = {
        "stale": ~view.fresh,
        "up": table.state == UP,
        "init": table.state == INIT,
        "down": down & expected,
        "admin_down": table.state == ADMIN_DOWN,
        "unused": down,
    }
    codes = [STATES.index(name) for name in conditions]
    chosen = np.select(list(conditions.values()), codes, STATES.index("unknown"))
    return np.where(table.heard > NEVER, chosen, np.nan)
