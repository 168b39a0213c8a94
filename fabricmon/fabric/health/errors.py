"""A link's errors before and after FEC."""

from collections.abc import Callable

import numpy as np

from fabricmon.fabric.health.limits import ERROR_WINDOW, ERRORS, Fec, find_fec, is_link_error
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import FabricView

RAW_BER_WINDOW = 120.0


def link_fec(view: FabricView, port: Port) -> Fec:
    reported = (end.info.get("fec") for end in port.ends)
    return find_fec(reported, view.speed_bps[port.row], view.table.width[port.row])


def raw_ber(view: FabricView) -> Array:
    """Return each port's present bit error ratio before FEC.

    It comes from the count of corrected bits, or where there is none from the device's average.
    """
    return _present_ratio(view, "fec_bit_errors", RAW_BER_WINDOW, view.gauge("raw_ber"))


def effective_ber(view: FabricView) -> Array:
    """Return the blocks for each bit that FEC fails to correct, and the link has to resend.

    A port that counts such blocks as lost has none: they are among its errors.
    """
    loses_blocks = ~np.isnan(view.recent("fec_uncorrectable_blocks")[0])
    average = np.where(loses_blocks, np.nan, view.gauge("effective_ber"))
    return _present_ratio(view, "fec_retried_blocks", ERROR_WINDOW, average)


def has_bad_signal(view: FabricView) -> Array:
    """Return the ports whose firmware reports bad signal integrity, in its latest two readings."""
    reported = np.fmin(view.gauge("bad_signal"), view.gauge("bad_signal", "previous")) > 0
    settled: Array = reported & view.up & (view.table.training_until < view.now)
    return settled


def _present_ratio(view: FabricView, signal: str, seconds: float, average: Array) -> Array:
    mean = view.mean_rate(seconds, signal)
    for counter in view.counters(signal):
        # Between the readings of a slow source the window is empty, and its latest rate stands.
        interval, until, rate = counter.read(
            view.size, lambda c, at: np.array([c.interval[at], c.until[at], c.rates[0, at]])
        )
        stands = (until < view.now - seconds) & (until - interval >= view.table.training_until)
        mean = np.where(stands & view.current(counter), rate, mean)
    mean = mean / view.speed_bps
    # One bad sample raises the mean for minutes, so the latest two must agree with it.
    latest = view.recent(signal)[:2].min(0) / view.speed_bps
    ber = np.where(np.isnan(mean), average, np.minimum(mean, 2 * latest))
    return np.where(view.up, ber, np.nan)


def link_errors(fabric: Fabric, rows: Array, amount: Callable[[str], Array]) -> Array:
    """Return the errors that the ports at these rows received over their links.

    `amount` gives a signal's increase or rate for those rows. One bad symbol shows in several
    counters, so this takes the highest of them and not their sum.
    """
    amounts = {signal: amount(signal) for signal in ERRORS}
    received = amounts["rx_errors"] = amounts["rx_errors"].copy()
    counts_crc_errors = ~np.isnan(amounts["crc_errors"])
    for at in map(tuple, np.argwhere(received > 0)):
        port = fabric.ports.by_row[rows[at]]
        if port and not is_link_error("rx_errors", port.link_layer, counts_crc_errors[at]):
            received[at] = 0
    highest: Array = np.fmax.reduce(list(amounts.values()))
    return highest
