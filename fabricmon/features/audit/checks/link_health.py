"""Check each link for flaps, errors and weak light over the window."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fabricmon.detect.finding import Finding
from fabricmon.detect.rules import optic_degraded
from fabricmon.fabric import words
from fabricmon.fabric.health import optics
from fabricmon.fabric.health.causes import MODULE_FAULTS, advice
from fabricmon.fabric.health.errors import has_bad_signal, link_errors, link_fec
from fabricmon.fabric.health.state import inactive_ends
from fabricmon.fabric.ports import Port
from fabricmon.fabric.record import downs
from fabricmon.fabric.table import Array
from fabricmon.features.audit.checks.base import FabricCheck, Outcome, rounded, too_little
from fabricmon.features.audit.checks.dead_devices import add_dead_devices
from fabricmon.features.audit.confidence import fewest_errors, most_errors
from fabricmon.features.audit.report import AuditTable, Cell
from fabricmon.features.audit.subject import Subject
from fabricmon.features.audit.usage import Usage
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Share
from fabricmon.util.text import counted

MIN_ERRORS_TO_FAIL = 3  # errors come in bursts, so one or two say little of a rate
_CLEAN = "Clean and reseat the cable at {}. If it goes on, replace the cable, then the modules."
_COLUMNS = [
    *("Device", "Port", "Far end", "Verdict", "Drops", "Errors", "BER at most", "Raw BER"),
    *("Light margin, dB", "Load", "Coverage", "Module serials"),
]


@dataclass(frozen=True)
class Measures:
    """What each port received over the window, indexed by port row. NaN means unknown."""

    errors: Array
    bits: Array  # in which an error would have been seen
    raw_ber: Array
    effective_ber: Array  # on a link that resends what FEC cannot correct
    load: Array
    coverage: Array
    drops: Array
    recoveries: Array
    margin_db: Array


class LinkHealth(FabricCheck):
    """Passes a link once enough clean bits prove its BER. An idle one is not judged."""

    signals = ("link_recoveries", "fec_bit_errors", "fec_retried_blocks")

    flaps: Annotated[int, Field(ge=0)] = 0
    """Drops that a link may have in the window. Shutdowns and restarts are not counted."""
    ber: Share = 1e-14
    """Errors left after FEC, for each bit. To pass, a link must prove that it is below this.
    If it is not stated, a lower `rules.link_errors.error_ratio` applies in its place."""
    confidence: Annotated[float, Field(ge=0.5, le=0.9999)] = 0.95
    """How sure that proof must be."""
    raw_ber: Share = 1e-5
    """Errors before FEC, for each bit. If it is not stated, a link also fails wherever the alert
    `link_errors` would warn, which is sooner for a weaker FEC."""
    optic_margin_db: Annotated[float, Field(ge=0)] = 2
    """How far received light must lie above the module's own low alarm. If it is not stated, a
    higher `rules.optic_degraded.alarm_margin_db` applies in its place."""
    least_load: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of line rate that a link must carry over the window to be judged."""
    least_coverage: Share = 0.95
    """The share of the window for which a link must have been watched."""

    def in_force(self, key: Literal["ber", "raw_ber", "optic_margin_db"], of_alert: float) -> float:
        """Return a criterion as stated, or else the stricter of its default and the alert's."""
        own: float = getattr(self, key)
        stricter = max if key == "optic_margin_db" else min
        return own if key in self.model_fields_set else stricter(own, of_alert)

    def run(self, subject: Subject) -> Outcome:
        usage, links = subject.usage, subject.links
        outcome = Outcome()
        _optics(subject, outcome)
        _device_averages(subject, outcome)
        _stated_faults(subject, outcome)
        if usage is None or not links:
            lacking = too_little("No counter was read twice", "Audit a daemon or a recording")
            lacking.findings = outcome.findings
            lacking.unjudged += outcome.unjudged
            return lacking
        measures = _measure(subject, usage)
        faulted = {(finding.device, finding.port): finding.verdict for finding in outcome.findings}
        unjudged: dict[str, list[str]] = defaultdict(list)
        rows: list[list[Cell]] = []
        links = [port for port in links if _is_in_use(subject, usage, port)]
        lost = [port for port in links if inactive_ends(subject.fabric, port, usage.end)]
        with_device = set(lost) - set(add_dead_devices(outcome, lost))
        for port in links:
            if port in with_device:
                rows.append(_row(port, "fail", 0, np.nan, measures))
                continue
            before = len(outcome.findings)
            drops = _judge_drops(subject, usage, measures, port, outcome)
            bound = _judge_errors(subject, measures, port, outcome)
            verdicts = {finding.verdict for finding in outcome.findings[before:]}
            verdicts |= {v for end in port.ends if (v := faulted.get((end.device.name, end.name)))}
            reason = (
                None if "fail" in verdicts else _why_unjudged(subject, usage, measures, port, bound)
            )
            if reason:
                unjudged[reason].append(words.link(port))
            verdict = "insufficient_data" if reason else min(verdicts, default="pass")
            rows.append(_row(port, verdict, drops, bound, measures))
        for reason, names in unjudged.items():
            outcome.cannot_judge(reason, names)
        if not rows:
            outcome.cannot_judge("No link was up in the window")
        _describe(rows, usage, outcome)
        return outcome


def _measure(subject: Subject, usage: Usage) -> Measures:
    view, speed = subject.view, np.where(subject.view.speed_bps > 0, subject.view.speed_bps, np.nan)
    on_the_wire = np.fmax(usage.total("symbol_errors"), usage.total("fec_uncorrectable_blocks"))
    errors = link_errors(subject.fabric, np.arange(view.size), usage.total)
    line_bits = speed * usage.span("symbol_errors", "fec_uncorrectable_blocks")
    # A checksum vouches only for the bits of frames, not for an idle line.
    bits = np.where(np.isnan(on_the_wire), 8 * usage.total("rx_bytes"), line_bits)
    slack = np.where(usage.seconds > 0, 2 * view.table.interval, 0)  # the window's two edges
    return Measures(
        errors=errors,
        bits=np.where(bits > 0, bits, np.nan),
        raw_ber=usage.rate("fec_bit_errors") / speed,
        effective_ber=usage.rate("fec_retried_blocks") / speed,
        load=8 * np.fmax(usage.rate("rx_bytes"), usage.rate("tx_bytes")) / speed,
        coverage=np.minimum((usage.seconds + slack) / (usage.end - usage.start), 1),
        drops=usage.total("link_downs"),
        recoveries=usage.total("link_recoveries"),
        margin_db=optics.margin_db(view),
    )


def _is_in_use(subject: Subject, usage: Usage, port: Port) -> bool:
    """Return False for a link that was shut for the whole window, or never came up."""
    if any(end.state == "admin_down" and end.shut.start <= usage.start for end in port.ends):
        return False
    return any(subject.fabric.table.seen_up[end.row] or end.state == "init" for end in port.ends)


def _drops(subject: Subject, usage: Usage, measures: Measures, port: Port) -> int:
    """Count the unexcused drops. The fabric knows those of the last week; counters, the rest."""
    noted = max(sum(usage.start <= time <= usage.end for time in end.downs) for end in port.ends)
    by_counter = int(np.nan_to_num(measures.drops[[end.row for end in port.ends]]).max())
    spans = [span for end in port.ends for span in (end.shut, end.device.outage)]
    excused = any(span.end + downs.STARTING_SECONDS >= usage.start for span in spans)
    return noted if excused else max(noted, by_counter)


def _judge_drops(
    subject: Subject, usage: Usage, measures: Measures, port: Port, outcome: Outcome
) -> int:
    drops, allowed = _drops(subject, usage, measures, port), subject.criteria.link_health.flaps
    link, fix = words.link(port), advice(port, _CLEAN.format(words.both_ends(port)))
    inactive = inactive_ends(subject.fabric, port, usage.end)
    stuck = min((end.state or "" for end in inactive), default=None)
    if drops > allowed:
        message = f"Link {link} dropped {counted(drops, 'time')}"
        message += ", and is down" if stuck == "down" else ""
        outcome.add("fail", port, message, expected=f"at most {allowed}", actual=drops, fix=fix)
    elif stuck:
        fix = fix if stuck == "down" else "Read the subnet manager's log for this port."
        message = f"Link {link} is not active"
        outcome.add("fail", port, message, expected="up", actual=stuck, fix=fix)
    elif (count := np.fmax.reduce(measures.recoveries[[e.row for e in port.ends]])) > allowed:
        message = f"Link {link} retrained {counted(count, 'time')} without dropping"
        outcome.add(
            "warn", port, message, expected=f"at most {allowed}", actual=int(count), fix=fix
        )
    return drops


def _judge_errors(subject: Subject, measures: Measures, port: Port, outcome: Outcome) -> float:
    """Return the upper bound of the link's BER, in its worse direction."""
    limits, ber, bounds = subject.criteria.link_health, _ber_limit(subject, port), []
    resent_limit = subject.limits.of(port).link_errors.effective_ber
    for end in port.ends:
        errors, bits, raw = (a[end.row] for a in (measures.errors, measures.bits, measures.raw_ber))
        if raw > (raw_limit := _raw_ber_limit(subject, end)):
            _add_ratio(outcome, end, "before FEC", raw, raw_limit)
        if (resent := measures.effective_ber[end.row]) > resent_limit:
            _add_ratio(outcome, end, "after FEC", resent, resent_limit)
        if np.isnan(errors + bits):
            continue
        bounds.append(most_errors(int(errors), limits.confidence) / bits)
        if errors / bits > ber:
            least = fewest_errors(int(errors), limits.confidence) / bits
            proven = least > ber and errors >= MIN_ERRORS_TO_FAIL
            outcome.add(
                "fail" if proven else "warn",
                end,
                f"{end} received {counted(errors, 'error')} in {bits:.1e} bits",
                expected=f"BER at most {ber:g}",
                actual=f"{errors / bits:.1e}, and at most {bounds[-1]:.1e}",
                fix=_CLEAN.format(words.both_ends(end)),
            )
    return max(bounds, default=np.nan)


def _ber_limit(subject: Subject, port: Port) -> float:
    of_alert = subject.limits.of(port).link_errors.error_ratio
    return subject.criteria.link_health.in_force("ber", of_alert)


def _raw_ber_limit(subject: Subject, port: Port) -> float:
    of_alert = subject.limits.of(port).link_errors.raw_ber_limit(link_fec(subject.view, port))
    return subject.criteria.link_health.in_force("raw_ber", of_alert)


def _add_ratio(outcome: Outcome, port: Port, where: str, ratio: float, limit: float) -> None:
    outcome.add(
        "fail",
        port,
        f"{port} has a high bit error ratio {where}",
        expected=f"at most {limit:g}",
        actual=f"{ratio:.1e}",
        fix=_CLEAN.format(words.both_ends(port)),
    )


def _device_averages(subject: Subject, outcome: Outcome) -> None:
    """Judge the error ratios that a device computes itself, where it gives no counts."""
    view, usage = subject.view, subject.usage
    for gauge, counters, where in (
        ("raw_ber", ["fec_bit_errors"], "before FEC"),
        ("effective_ber", ["fec_retried_blocks", "fec_uncorrectable_blocks"], "after FEC"),
        ("symbol_ber", ["symbol_errors"], "after FEC"),
    ):
        ratios = view.gauge(gauge)
        uncounted = np.isnan(usage.total(*counters)) if usage else True
        for port in view.ports(view.up & uncounted & (ratios > 0)):
            limit = {
                "raw_ber": _raw_ber_limit(subject, port),
                "effective_ber": subject.limits.of(port).link_errors.effective_ber,
                "symbol_ber": _ber_limit(subject, port),
            }[gauge]
            if ratios[port.row] > limit:
                _add_ratio(outcome, port, f"{where}, by its own average", ratios[port.row], limit)


def _stated_faults(subject: Subject, outcome: Outcome) -> None:
    """Fail what a port's firmware or module reports of itself, where no other finding says it."""
    view, bad_signal = subject.view, has_bad_signal(subject.view)
    faulted = {(finding.device, finding.port) for finding in outcome.findings}
    unreadable = []
    for port in (port for port in subject.fabric.ports if view.up[port.row]):
        fault = port.info.get("module_fault")
        unreadable += [port] * (fault == "bad_limits")
        if (port.device.name, port.name) in faulted:
            continue
        if bad_signal[port.row]:
            text = "the firmware reports bad signal integrity"
            fix = _CLEAN.format(words.both_ends(port))
        elif fault == "failed" or (fault == "low_power" and port.state != "up"):
            text, fix = MODULE_FAULTS[fault]
        else:
            continue
        outcome.add("fail", port, f"At {port}, {text}", expected="no fault", actual=text, fix=fix)
    outcome.cannot_judge("Modules whose diagnostics are unreadable", unreadable)


def _optics(subject: Subject, outcome: Outcome) -> None:
    """Fail what the alert `optic_degraded` would find, with its advice."""
    for found in _optic_findings(subject):
        if found.opens:
            first = found.evidence[0]
            low = (first.value or 0) < (first.threshold or 0)
            outcome.add(
                "fail",
                found.culprit,
                found.summary,
                expected=f"at {'least' if low else 'most'} {first.threshold:.3g} {first.unit}",
                actual=f"{first.value:.3g} {first.unit}",
                fix=found.action,
            )


def _optic_findings(subject: Subject) -> Iterator[Finding]:
    for limits, groups in subject.limits.alike(lambda rules: rules.optic_degraded).items():
        margin = subject.criteria.link_health.in_force("optic_margin_db", limits.alarm_margin_db)
        view = subject.view.narrowed(np.isin(subject.limits.by_row, groups))
        yield from optic_degraded.find(view, limits.model_copy(update={"alarm_margin_db": margin}))


def _why_unjudged(
    subject: Subject, usage: Usage, measures: Measures, port: Port, bound: float
) -> str | None:
    limits, ber = subject.criteria.link_health, _ber_limit(subject, port)
    rows = [end.row for end in port.ends if subject.must_be_watched(end.device)]
    rows = rows or [end.row for end in port.ends if not np.isnan(measures.errors[end.row])]
    if usage.saturated[rows].any():
        return "Links with a counter stuck at its ceiling; clear it, and run again"
    if not rows or np.isnan(measures.errors[rows]).any():
        return "Links with an end whose errors are not counted; watch it, or set `watched`"
    if measures.coverage[rows].min() < limits.least_coverage:
        return f"Links watched for under {limits.least_coverage:.0%} of the window"
    if not np.fmax.reduce(measures.load[rows]) >= limits.least_load:
        return f"Links that carried under {limits.least_load:.1%} of their line rate"
    if not bound <= ber or np.isnan(measures.bits[rows]).any():
        needed = most_errors(0, limits.confidence) / ber / subject.view.speed_bps[port.row]
        return (
            f"Links not yet proven below a BER of {ber:g}, which takes at least "
            f"{format_duration(needed)} without errors"
        )
    return None


def _row(port: Port, verdict: str, drops: int, bound: float, measures: Measures) -> list[Cell]:
    def known(values: Array) -> list[float]:
        return [value for end in port.ends if not np.isnan(value := float(values[end.row]))]

    errors = known(measures.errors)
    figures = (
        None if np.isnan(bound) else bound,
        max(known(measures.raw_ber), default=None),
        min(known(measures.margin_db), default=None),
        max(known(measures.load), default=None),
        min(filter(None, known(measures.coverage)), default=0),
    )
    far_end = f"{port.peer.device.name} {port.peer.name}" if port.peer else None
    serials = [end.module_serial for end in port.ends if end.module_serial]
    return [
        *(port.device.name, port.name, far_end, verdict, drops),
        int(sum(errors)) if errors else None,
        *(None if value is None else rounded(value) for value in figures),
        ", ".join(serials) or None,
    ]


def _describe(rows: list[list[Cell]], usage: Usage, outcome: Outcome) -> None:
    def numbers(column: str) -> list[float]:
        at = _COLUMNS.index(column)
        return [value for row in rows if isinstance(value := row[at], int | float)]

    order = ["fail", "warn", "insufficient_data", "pass"]
    rows.sort(key=lambda row: (order.index(str(row[3])), -float(row[4] or 0), -float(row[5] or 0)))
    outcome.tables.append(AuditTable(title="Links", columns=_COLUMNS, rows=rows))
    passed = sum(row[3] == "pass" for row in rows)
    span = format_duration(usage.end - usage.start)
    outcome.summary = f"{passed:,} of {counted(len(rows), 'link')} proven sound over {span}"
    outcome.figure(
        "Links proven sound", rounded(100 * passed / max(len(rows), 1)), "%", better="higher"
    )
    outcome.figure("Link drops", sum(numbers("Drops")))
    outcome.figure("Errors after FEC", sum(numbers("Errors")))
    if raw := numbers("Raw BER"):
        outcome.figure("Worst raw BER", max(raw))
    if margins := numbers("Light margin, dB"):
        outcome.figure("Least light margin", min(margins), "dB", better="higher")
    for title, at in (("Most drops", 4), ("Most errors", 5)):
        outcome.bars(title, "", {f"{r[0]} {r[1]}": float(r[at] or 0) for r in rows if r[at]}, None)
