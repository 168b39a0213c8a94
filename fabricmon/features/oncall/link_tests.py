"""Watch one repaired link under traffic, and judge it. A link that nobody saw never passes."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np
from msgspec import Struct

from fabricmon.detect.finding import Finding
from fabricmon.detect.view import View
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.health.limits import ERRORS, is_link_error
from fabricmon.fabric.health.state import STATE_NAMES, link_states
from fabricmon.fabric.ports import Port
from fabricmon.fabric.table import NEVER
from fabricmon.model.duration import format_duration
from fabricmon.util.text import counted

MIN_COVERAGE = 0.9
_FAULTS = {"link_downs": "drop", "link_recoveries": "retraining", **ERRORS}
_STATE_WORDS = {"admin_down": "shut", "unused": "down"}
_TRAFFIC = ("rx_bytes", "tx_bytes")
# Only these findings use the latest readings alone. Others look back to before the repair.
_PRESENT_KINDS = ("link_degraded", "optic_degraded")
_PRESENT_SIGNALS = ("fec_bit_errors", "raw_ber", "fec_retried_blocks", "effective_ber")

Verdict = Literal["pass", "fail", "insufficient_data"]


class Result(Struct, kw_only=True):
    """The verdict on a link. It is stored, so a new field needs a default."""

    v: int = 1
    verdict: Verdict
    reasons: list[str]
    watched_seconds: float = 0.0
    rx_bytes: int | None = None  # at the named end
    tx_bytes: int | None = None
    errors: dict[str, int] = {}  # both ends together, by signal


class LinkTest:
    """Counts the errors, drops and traffic at both ends of a link for some time."""

    def __init__(self, port: Port, started: float, duration: float, least_load: float) -> None:
        self.port, self._started = port, started
        self._duration, self._least_load = duration, least_load
        self._last: dict[tuple[Port, str], tuple[float, int]] = {}  # time and total
        self._increase: Counter[tuple[Port, str]] = Counter()
        self._seconds: dict[tuple[Port, str], float] = {}  # for which each counter could move

    def advance(self, view: View, findings: Iterable[Finding]) -> Result | None:
        """Return the result, once there is one. A fault ends it at once."""
        for end in self.port.ends:
            for name in (*_FAULTS, *_TRAFFIC):
                self._read(view, end, name)
        if faults := self._faults(view):
            return self._result("fail", faults)
        # Counting begins with the first reading after the start, and each end is read at its time.
        deadline = self._started + self._duration + 3 * view.interval(self.port)
        if min(self._seconds.values(), default=0) < self._duration and view.now < deadline:
            return None
        if faults := [each.summary for each in findings if self._is_present_fault(each)]:
            return self._result("fail", list(dict.fromkeys(faults)))
        if doubts := self._doubts(view):
            return self._result("insufficient_data", doubts)
        unseen = self.port.peer is None or not all(end.observed for end in self.port.ends)
        caveat = ["Only one end is watched, so errors towards the other can't be seen"]
        passed = f"No drop and no error in {format_duration(self._duration)} under traffic"
        return self._result("pass", [passed, *(caveat if unseen else [])])

    def _read(self, view: View, end: Port, name: str) -> None:
        counter = view.fabric.counters.get(Column(name))
        if not counter or (count := counter.at(end.row)).until == NEVER:
            return
        if not is_link_error(name, end.link_layer, view.knows(end, "crc_errors")):
            return
        key, until, total = (end, name), count.until, count.total
        if until < self._started:
            return  # the next step may still hold the repair itself
        since, before = self._last.get(key, (until, total))
        self._last[key] = until, total
        self._increase[key] += (total - before) % 2**64
        watched = view.table.watched_since[end.row] <= since and not count.saturated
        self._seconds[key] = self._seconds.get(key, 0) + (until - since if watched else 0)

    def _faults(self, view: View) -> list[str]:
        faults = [
            f"{end}: {counted(count, _FAULTS[name])}"
            for (end, name), count in self._increase.items()
            if count and name in _FAULTS
        ]
        ends = [end for end in self.port.ends if view.table.heard[end.row] > self._started]
        states = link_states(view.fabric, np.array([end.row for end in ends], np.intp), view.now)
        for end, state in zip(ends, map(STATE_NAMES.__getitem__, states), strict=True):
            if state not in ("up", "unknown"):
                faults.append(f"{end} is {_STATE_WORDS.get(state, state)}")
        return faults

    def _is_present_fault(self, finding: Finding) -> bool:
        present = finding.kind in _PRESENT_KINDS or (
            finding.kind == "link_errors"
            and any(item.signal in _PRESENT_SIGNALS for item in finding.evidence)
        )
        return present and finding.opens and self.port in finding.ports

    def _doubts(self, view: View) -> list[str]:
        doubts = []
        for end in [end for end in self.port.ends if end.observed] or [self.port]:
            spans = [self._seconds[end, name] for name in ERRORS if (end, name) in self._seconds]
            if min(spans, default=0) < MIN_COVERAGE * self._duration:
                doubts.append(
                    f"{end}: errors could be counted for only {min(spans, default=0):.0f} of "
                    f"{self._duration:.0f} s; its counters are missing, unread or saturated"
                )
        # Traffic is counted up to the first reading past the end, which may be much later.
        counted_for = max([self._duration, *self._seconds.values()])
        capacity = view.speed_bps[self.port.row] / 8 * counted_for
        for name, word in zip(_TRAFFIC, ("received", "sent"), strict=True):
            carried = self._carried(name)
            if carried is None or np.isnan(capacity):
                doubts.append(f"How much {self.port} {word}, of what it could, is not known")
            elif carried < self._least_load * capacity:
                share = f"{carried / capacity:.2%} of its line rate"
                doubts.append(f"{self.port} {word} {share}; it needs {self._least_load:.2%}")
        return doubts

    def _carried(self, name: str) -> int | None:
        mirrored = _TRAFFIC[name == "rx_bytes"]
        keys = zip(self.port.ends, (name, mirrored), strict=False)
        return max((self._increase[key] for key in keys if key in self._last), default=None)

    def _result(self, verdict: Verdict, reasons: list[str]) -> Result:
        errors: Counter[str] = Counter()
        for (_, name), count in self._increase.items():
            if name == "link_downs":  # both ends count the same drop
                errors[name] = max(errors[name], count)
            elif name in _FAULTS:
                errors[name] += count
        return Result(
            verdict=verdict,
            reasons=reasons,
            watched_seconds=round(max(self._seconds.values(), default=0), 1),
            rx_bytes=self._carried("rx_bytes"),
            tx_bytes=self._carried("tx_bytes"),
            errors=dict(errors),
        )
