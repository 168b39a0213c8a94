"""A link that corrupts data, or whose FEC is close to giving up.

Counts from before the first reading, from a gap and from link training never reach the windows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fabricmon.detect.finding import Finding, RuleSettings, measure
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.windows import MINUTE_BUCKET
from fabricmon.fabric.ports import Port
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds, Share

SHORT_WINDOW = 720.0
LONG_WINDOW = 7500.0  # 3e15 bits at 400 Gb/s: the least that can show a ratio of 1e-15
RAW_WINDOW = 120.0
NRZ_UP_TO_BPS = 100e9
TRICKLE_BUCKETS = 3  # the long window is for a steady trickle, not for one burst

ERRORS = {
    "symbol_errors": "symbol error",
    "crc_errors": "CRC error",
    "fec_uncorrectable_blocks": "uncorrectable FEC block",
    "link_integrity_errors": "link integrity error",
    "rx_errors": "receive error",
}


@dataclass(frozen=True)
class Code:
    gives_up_at: float  # the raw bit error ratio at which frames begin to be lost
    corrects: int  # bad symbols in a codeword


CODES = {
    "rs544": Code(2.4e-4, 15),
    "rs272": Code(1e-4, 7),
    "rs528": Code(5e-5, 7),
    "firecode": Code(1e-7, 1),
}


class Thresholds(RuleSettings):
    error_ratio: Share = 1e-14
    """Errors for each bit over 12 minutes that warn; a tenth of it over 125 minutes does too."""
    slow_link_factor: Annotated[float, Field(ge=1)] = 10
    """Links of 100 Gb/s and less, without the strong FEC, are allowed this much more."""
    least_errors: Annotated[int, Field(ge=1)] = 3
    """Fewer errors never warn, however slow the link."""
    critical_factor: Annotated[float, Field(ge=1)] = 100
    """This many times the 12-minute limit pages."""
    raw_ber_warning: Share = 0.04
    """The share of what the FEC can correct at which raw errors warn: about 1e-5 for RS(544)."""
    raw_ber_critical: Share = 0.8
    """The share at which they page."""
    tail_share: Share = 0.8
    """Codewords that use this share of the FEC's reach warn: 12 of 15 symbols for RS(544)."""
    clear_after: Seconds = 900
    """How long the link must be within its limits."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    for counter in view.counters(*ERRORS):
        yield from _lost_data(view, counter, limits)
    yield from _raw_errors(view, limits)
    yield from _histogram_tail(view, limits)


def _code(view: View, port: Port) -> Code:
    named = next((end.info["fec"] for end in port.ends if end.info.get("fec") in CODES), None)
    slow = view.speed_bps[port.row] <= NRZ_UP_TO_BPS and not view.table.width[port.row] <= 2
    return CODES[named or ("rs528" if slow else "rs544")]


def _lost_data(view: View, counter: Counter, limits: Thresholds) -> Iterator[Finding]:
    assert counter.hours
    if counter.hours.used == 1:
        return
    name = counter.column.name
    short, long = view.increase(counter, SHORT_WINDOW), view.increase(counter, LONG_WINDOW)
    for port in view.ports(view.table.is_cable & (long >= limits.least_errors)):
        # On Ethernet this sums checksum errors with faults that are not the link's.
        vague = name == "rx_errors" and port.link_layer != "infiniband"
        if vague and view.knows(port, "crc_errors"):
            continue
        ratio = limits.error_ratio
        if _code(view, port) not in (CODES["rs544"], CODES["rs272"]):
            ratio *= limits.slow_link_factor
        bits = np.nan_to_num(view.speed_bps[port.row], nan=NRZ_UP_TO_BPS)
        starts, amounts, _ = counter.hours.buckets(port.row, view.now - LONG_WINDOW)
        count, window = short[port.row], SHORT_WINDOW
        limit = max(limits.least_errors, ratio * bits * window)
        critical = count >= limits.critical_factor * limit
        if count < limit:
            count, window = long[port.row], LONG_WINDOW
            limit = max(limits.least_errors, ratio / 10 * bits * window)
            if count < limit or np.count_nonzero(amounts) < TRICKLE_BUCKETS:
                continue
        told = f"{words.count(count, ERRORS[name])} in {format_duration(window)}"
        finding = _finding(view, port, name, told, critical, limits)
        finding.evidence = [
            measure(port, name, count, limit, "errors", f"{told}; limit {limit:.0f}")
        ]
        counted = (amounts > 0) & (starts + counter.hours.width > view.now - window - MINUTE_BUCKET)
        finding.began_at = _first_error(view, counter, port, float(starts[counted][0]))
        yield finding


def _first_error(view: View, counter: Counter, port: Port, bucket_start: float) -> float:
    assert counter.minutes
    starts, amounts, _ = counter.minutes.buckets(port.row, bucket_start)
    if amounts.any() and view.now - bucket_start <= SHORT_WINDOW:
        return float(starts[amounts > 0][0])
    return bucket_start


def _raw_errors(view: View, limits: Thresholds) -> Iterator[Finding]:
    corrected = view.mean_rate(RAW_WINDOW, "fec_bit_errors") / view.speed_bps
    # One bad sample raises the mean for minutes, so the latest two must agree with it.
    lately = view.recent("fec_bit_errors")[:2].min(0) / view.speed_bps
    ber = np.where(np.isnan(corrected), view.gauge("raw_ber"), np.minimum(corrected, 2 * lately))
    weakest = min(code.gives_up_at for code in CODES.values() if code.corrects > 1)
    for port in view.ports(view.up & (ber >= weakest * limits.raw_ber_warning / 2)):
        value, reach = ber[port.row], _code(view, port).gives_up_at
        limit = reach * limits.raw_ber_warning
        if value >= limit / 2:
            signal = "raw_ber" if np.isnan(corrected[port.row]) else "fec_bit_errors"
            told = f"a raw bit error ratio of {value:.1e}"
            finding = _finding(
                view, port, signal, told, value >= reach * limits.raw_ber_critical, limits
            )
            text = f"{told}; limit {limit:.1e}, and FEC gives up at {reach:.1e}"
            finding.evidence = [measure(port, signal, value, limit, "ratio", text)]
            finding.opens = bool(value >= limit)
            yield finding


def _histogram_tail(view: View, limits: Thresholds) -> Iterator[Finding]:
    """Bursts fill the last bins long before the mean error ratio shows them."""
    first_bin = limits.tail_share * CODES["rs528"].corrects
    bins = {
        counter.column.index: np.nan_to_num(view.increase(counter, SHORT_WINDOW))
        for counter in view.counters("fec_codewords")
        if counter.column.index is not None and counter.column.index >= first_bin
    }
    for port in view.ports(view.up & (sum(bins.values()) >= limits.least_errors)):
        code = _code(view, port)
        # A port that counts the higher bins has the stronger code, whatever its speed suggests.
        reach = max([code.corrects, *(n for n in bins if n < 16 and _has_bin(view, port, n))])
        if "fec" in port.info and port.info["fec"] in CODES:
            reach = code.corrects
        tail = {n: counts[port.row] for n, counts in bins.items() if n >= limits.tail_share * reach}
        if (count := sum(tail.values())) >= limits.least_errors:
            worst = max(n for n, seen in tail.items() if seen)
            told = f"{words.count(count, 'codeword')} with up to {worst} of {reach} symbols bad"
            finding = _finding(view, port, "fec_codewords", told, False, limits)
            finding.evidence = [
                measure(port, "fec_codewords", count, limits.least_errors, "blocks", told)
            ]
            yield finding


def _has_bin(view: View, port: Port, number: int) -> bool:
    bins = view.counters("fec_codewords")
    return any(each.column.index == number and each.slot(port.row) for each in bins)


def _finding(
    view: View, port: Port, signal: str, told: str, critical: bool, limits: Thresholds
) -> Finding:
    source = f" from {port.peer}" if port.peer else ""
    return Finding(
        kind="link_errors",
        severity="critical" if critical else "warning",
        culprit=port,
        summary=f"{port} receives bad data{source}: {told}",
        action=f"Reseat the cable at {words.both_ends(port)}, and clean it if it is optical. "
        "If errors go on, replace the cable, then the module at the sending end.",
        began_at=view.now,
        rests_on=[(port, signal)],
        clear_after=limits.clear_after,
    )
