"""Hold alerts against the faults that were injected."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from fabricmon.detect.alert import Alert
from fabricmon.features.demo.simulator.simulation import Injected

QUIET = "collector_quiet"
LATE_SECONDS = 300  # an alert that opens longer after a fault has ended is not about it


@dataclass
class Score:
    delays: dict[Injected, float] = field(default_factory=dict)  # from a fault to its alert
    missed: list[Injected] = field(default_factory=list)
    false: list[Alert] = field(default_factory=list)  # warnings and pages that match no fault


def score(injected: Iterable[Injected], alerts: Iterable[Alert]) -> Score:
    """A fault is found by one alert of a right kind that names a right culprit."""
    result = Score(false=[alert for alert in alerts if alert.severity != "info"])
    for fault in injected:
        allowed = ("monitoring_gap",) if fault.name == QUIET else ()
        matches = (a for a in result.false if _tells_of(a, fault, fault.kinds or allowed))
        if alert := min(matches, key=lambda alert: alert.opened_at, default=None):
            result.false.remove(alert)
        if fault.kinds and alert:
            result.delays[fault] = alert.opened_at - fault.start
        elif fault.kinds:
            result.missed.append(fault)
    return result


def _tells_of(alert: Alert, fault: Injected, kinds: tuple[str, ...]) -> bool:
    named = (alert.culprit.device, alert.culprit.port) in fault.culprits
    right = alert.fabric == fault.fabric and alert.kind in kinds and named
    return right and fault.start <= alert.opened_at <= (fault.end or inf) + LATE_SECONDS
