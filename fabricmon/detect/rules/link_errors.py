"""A link that corrupts data, or is close to the limit of what its FEC can correct.

Errors from before the first reading, from a gap and from link training are not counted.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.health.errors import effective_ber, has_bad_signal, link_fec, raw_ber
from fabricmon.fabric.health.limits import (
    ERROR_WINDOW,
    ERRORS,
    FEC_CODES,
    MAX_NRZ_BPS,
    ErrorLimits,
    correctable_symbols,
    is_link_error,
    resends_blocks,
)
from fabricmon.fabric.ports import Port
from fabricmon.fabric.table import NEVER
from fabricmon.model.duration import format_duration
from fabricmon.util.text import counted

LONG_WINDOW = 7500.0  # 3e15 bits at 400 Gb/s: the least that can show a ratio of 1e-15
TRICKLE_SHARE = 0.5  # of `error_ratio`: NVIDIA calls 1e-15 normal, and warns at 5e-15
TRICKLE_BUCKETS = 3  # the long window is for a steady trickle, not for one burst
MAX_FIRECODE_BPS = 50e9


def find(view: View, limits: ErrorLimits) -> Iterator[Finding]:
    for counter in view.counters(*ERRORS):
        yield from _lost_data(view, counter, limits)
    yield from _raw_errors(view, limits)
    yield from _resent_blocks(view, limits)
    yield from _histogram_tail(view, limits)
    yield from _bad_signal(view, limits)


def _lost_data(view: View, counter: Counter, limits: ErrorLimits) -> Iterator[Finding]:
    assert counter.hours
    if counter.hours.used == 1:
        return
    name = counter.column.name
    short, long = view.increase(counter, ERROR_WINDOW), view.increase(counter, LONG_WINDOW)
    for port in view.ports(view.table.is_cable & (long >= limits.least_errors)):
        if not is_link_error(name, port.link_layer, view.knows(port, "crc_errors")):
            continue
        ratio = limits.ber_limit(link_fec(view, port))
        bits = np.nan_to_num(view.speed_bps[port.row], nan=MAX_NRZ_BPS)
        starts, amounts, _ = counter.hours.buckets(port.row, view.now - LONG_WINDOW)
        count, window = short[port.row], ERROR_WINDOW
        limit = _beyond_chance(ratio * bits * window, limits)
        critical = count >= limits.critical_factor * max(limits.least_errors, ratio * bits * window)
        if count < limit:
            count, window = long[port.row], LONG_WINDOW
            limit = _beyond_chance(TRICKLE_SHARE * ratio * bits * window, limits)
            if count < limit or np.count_nonzero(amounts) < TRICKLE_BUCKETS:
                continue
        text = f"{counted(count, ERRORS[name])} in {format_duration(window)}"
        evidence = measure(port, name, count, limit, "errors", f"{text}; the limit is {limit:.0f}")
        finding = _finding(view, port, text, evidence, critical, limits)
        with_errors = (amounts > 0) & (
            starts + counter.hours.width > view.now - window - MINUTE_BUCKET
        )
        finding.began_at = _first_error(view, counter, port, float(starts[with_errors][0]))
        yield finding


def _beyond_chance(allowed: float, limits: ErrorLimits) -> int:
    """Return the count that shows more errors than are allowed on average.

    Errors come at random, so among thousands of sound links some are always over the average.
    """
    return max(limits.least_errors, math.ceil(allowed + 2 * math.sqrt(allowed)))


def _first_error(view: View, counter: Counter, port: Port, bucket_start: float) -> float:
    assert counter.minutes
    starts, amounts, _ = counter.minutes.buckets(port.row, bucket_start)
    if amounts.any() and view.now - bucket_start <= ERROR_WINDOW:
        return float(starts[amounts > 0][0])
    return bucket_start


def _raw_errors(view: View, limits: ErrorLimits) -> Iterator[Finding]:
    ber = raw_ber(view)
    # Only ports near the lowest limit that they could have are looked at one by one.
    weakest = (limits.raw_ber_limit(FEC_CODES[name]) for name in ("firecode", "rs528"))
    lowest = np.where(view.speed_bps <= MAX_FIRECODE_BPS, *weakest)
    for port in view.ports(ber >= lowest / 2):
        fec = link_fec(view, port)
        value, reach, limit = ber[port.row], fec.max_raw_ber, limits.raw_ber_limit(fec)
        if value >= limit / 2:
            signal = "fec_bit_errors" if view.knows(port, "fec_bit_errors") else "raw_ber"
            text = f"the bit error ratio before FEC is {value:.1e}"
            bounds = f"the limit is {limit:.1e}, and FEC can correct up to {reach:.1e}"
            evidence = measure(port, signal, value, limit, "ratio", f"{text}; {bounds}")
            critical = value >= reach * limits.raw_ber_critical
            finding = _finding(view, port, text, evidence, critical, limits)
            finding.opens = bool(value >= limit)
            yield finding


def _resent_blocks(view: View, limits: ErrorLimits) -> Iterator[Finding]:
    ber, limit = effective_ber(view), limits.effective_ber
    for port in view.ports(ber >= limit / 2):
        value = ber[port.row]
        signal = "fec_retried_blocks" if view.knows(port, "fec_retried_blocks") else "effective_ber"
        text = f"the bit error ratio after FEC is {value:.1e}"
        evidence = measure(port, signal, value, limit, "ratio", f"{text}; the limit is {limit:.1e}")
        finding = _finding(view, port, text, evidence, False, limits)
        finding.opens = bool(value >= limit)
        yield finding


def _histogram_tail(view: View, limits: ErrorLimits) -> Iterator[Finding]:
    """Find codewords that FEC could barely correct. They show bursts that the mean BER hides."""
    first_bin = limits.first_tail_bin(FEC_CODES["rs528"].corrects)
    bins = {
        counter.column.index: np.nan_to_num(view.increase(counter, ERROR_WINDOW))
        for counter in view.counters("fec_codewords")
        if counter.column.index is not None and counter.column.index >= first_bin
    }
    for port in view.ports(view.up & (sum(bins.values()) >= limits.least_errors)):
        fec = link_fec(view, port)
        if resends_blocks(port.link_layer, fec, partial(view.knows, port)):
            continue  # it is built to run at the limit of its FEC, so its top bins always fill
        reported = (n for n in bins if _has_bin(view, port, n))
        reach = correctable_symbols(fec, port.info.get("fec"), reported)
        tail = {n: each[port.row] for n, each in bins.items() if n >= limits.first_tail_bin(reach)}
        if (count := sum(tail.values())) >= limits.least_errors:
            worst = max(n for n, seen in tail.items() if seen)
            text = (
                f"{counted(count, 'codeword')} had up to {worst} bad symbols, "
                f"and FEC can correct {reach}"
            )
            evidence = measure(port, "fec_codewords", count, limits.least_errors, "blocks", text)
            yield _finding(view, port, text, evidence, False, limits)


def _bad_signal(view: View, limits: ErrorLimits) -> Iterator[Finding]:
    for port in view.ports(has_bad_signal(view)):
        text = "its firmware reports bad signal integrity"
        evidence = measure(port, "bad_signal", 1, 1, "flag", text)
        yield _finding(view, port, text, evidence, False, limits)


def _has_bin(view: View, port: Port, number: int) -> bool:
    bins = view.counters("fec_codewords")
    return any(each.column.index == number and each.at(port.row).until > NEVER for each in bins)


def _finding(
    view: View, port: Port, text: str, evidence: Evidence, critical: bool, limits: ErrorLimits
) -> Finding:
    source = f" from {port.peer}" if port.peer else ""
    # Until FEC fails, no packet is corrupted.
    what = "corrupted packets" if evidence.signal in ERRORS else "a poor signal"
    return Finding(
        kind="link_errors",
        severity="critical" if critical else "warning",
        culprit=port,
        summary=f"{port} receives {what}{source}: {text}",
        action=f"Reseat the cable at {words.both_ends(port)}, and clean it if it is optical. "
        "If the errors continue, replace the cable, then the module at the sending end.",
        began_at=view.now,
        evidence=[evidence],
        inputs=[(port, evidence.signal)],
        clear_after=limits.clear_after,
    )


RULE = Rule(
    find,
    ErrorLimits,
    kinds=(Kind("link_errors", "link", "A link corrupts data, or is about to", drains=True),),
    needs=(*ERRORS, "fec_bit_errors", "raw_ber", "bad_signal"),
    slow=True,
    by_link=True,
)
