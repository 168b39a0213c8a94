"""Rank the alerts of links, and tell whether a known issue has got worse."""

from collections.abc import Iterable

from msgspec import Struct

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Evidence, Severity
from fabricmon.detect.registry import KINDS, rank
from fabricmon.fabric.health.limits import ERROR_WINDOW, FlapLimits

LINK_KINDS = tuple(name for name, kind in KINDS.items() if kind.family == "link")

# How much further past its limit a measure must go to have worsened, by unit.
_WORSE_BY = {"events": 3.0, "dBm": 10**0.2, "celsius": 1.07, "amperes": 1.1}
_WORSE_BY |= dict.fromkeys(("errors", "blocks", "ratio"), 10.0)
_LESS_IS_WORSE = ("b/s", "lanes", "transfers/s")
_WORSE_BY |= dict.fromkeys(_LESS_IS_WORSE, 1.2)
_FURTHEST = 1e12
_MAX_GROWTH = 24


class Condition(Struct):
    """How bad a link was when it became known. It is stored, so a new field needs a default."""

    v: int = 1
    severity: Severity = "warning"
    kinds: list[str] = []  # none if it had no alert
    excess: dict[str, float] = {}  # by `_key`
    port_ids: list[int] = []  # of every link that shared its alert


def excess(item: Evidence) -> float | None:
    """Return how many times a measure is past its limit."""
    value, limit = item.value, item.threshold
    if item.type != "measure" or value is None or limit is None or item.unit not in _WORSE_BY:
        return None
    if item.unit == "dBm":
        return 10 ** min(abs(value - limit) / 10, 12)
    over, under = (limit, value) if item.unit in _LESS_IS_WORSE else (value, limit)
    return min(over / under, _FURTHEST) if under > 0 else _FURTHEST


def worst_measure(alert: Alert) -> tuple[float, str]:
    measured = (
        (excess(item) or 1.0, item.text) for item in alert.evidence if item.type == "measure"
    )
    return max(measured, default=(1.0, ""))


def badness(alert: Alert) -> tuple[float, ...]:
    """Return a sort key: severity, then kind (drops, then low speed, ...), then excess."""
    return (*rank(alert.current_severity, alert.kind), worst_measure(alert)[0], -alert.opened_at)


def condition_of(
    alerts: Iterable[Alert], flaps: FlapLimits, port_ids: Iterable[int] = ()
) -> Condition:
    known = Condition(port_ids=sorted(port_ids))
    for alert in alerts:
        known.severity = max(known.severity, alert.severity, key=SEVERITY_ORDER.__getitem__)
        known.kinds = sorted({*known.kinds, alert.kind})
        for item in alert.evidence:
            if times := excess(item):
                key, expected = _key(alert, item), times * _growth(alert, item, flaps)
                known.excess[key] = max(expected, known.excess.get(key, 0))
    return known


def _key(alert: Alert, item: Evidence) -> str:
    """Name a measure. Drops have one name for each severity, since their windows differ."""
    return f"{item.signal} {alert.current_severity}" if item.unit == "events" else str(item.signal)


def _growth(alert: Alert, item: Evidence, flaps: FlapLimits) -> float:
    """Return how many times a new count will grow, at its present rate, to fill its window."""
    if item.unit in ("errors", "blocks"):
        window = ERROR_WINDOW
    elif item.unit == "events":
        critical = alert.current_severity == "critical"
        window = flaps.critical_window if critical else flaps.warning_window
    else:
        return 1.0
    return window / min(max(alert.updated_at - alert.began_at, window / _MAX_GROWTH), window)


def worsening(known: Condition, alert: Alert) -> str | None:
    """Say how the link is worse than it was known to be, or return None."""
    if SEVERITY_ORDER[alert.current_severity] > SEVERITY_ORDER[known.severity]:
        return f"it is now {alert.current_severity}"
    if not known.kinds:
        return None
    if alert.kind not in known.kinds and (
        alert.kind == "link_down"
        or LINK_KINDS.index(alert.kind) < min(map(LINK_KINDS.index, known.kinds))
    ):
        return f"it now has a {alert.kind}"
    for item in alert.evidence:
        times = excess(item)
        before = known.excess.get(_key(alert, item), None if item.unit == "events" else 1)
        if times and before and times >= _WORSE_BY[item.unit or ""] * before:
            return item.text
    return None
