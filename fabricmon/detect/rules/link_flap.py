"""A link that keeps dropping. Drops come from counters, so one between two readings counts."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from fabricmon.detect.finding import Finding, RuleSettings, either_end, measure
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import Port
from fabricmon.fabric.record.downs import LONGEST_KEPT, MAX_KEPT
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds

Drops = Annotated[int, Field(ge=1, le=MAX_KEPT)]
Window = Annotated[Seconds, Field(le=LONGEST_KEPT)]

# A device that went quiet just before a drop may be restarting. It gets this long to say so.
RESTART_SECONDS = 300.0


class Thresholds(RuleSettings):
    warning_drops: Drops = 2
    """Drops within `warning_window` that warn. One alone is often somebody's hand."""
    warning_window: Window = 86400
    """The warning lasts until fewer drops than that are left in this window."""
    critical_drops: Drops = 3
    """Drops within `critical_window` that page."""
    critical_window: Window = 600
    """Short enough that the link is disturbing the job that runs now."""
    critical_hold: Seconds = 1800
    """How long after such a burst the link still counts as critical."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    enough = view.table.down_count >= min(limits.warning_drops, limits.critical_drops)
    for port in view.ports(enough & view.table.is_cable):
        settled = [time for time in port.downs if _is_settled(view, port, time)]
        if finding := _judge(view, port, settled, limits):
            yield finding
        elif finding := _judge(view, port, port.downs, limits):
            finding.opens = False
            yield finding


def _judge(view: View, port: Port, drops: list[float], limits: Thresholds) -> Finding | None:
    recent = [time for time in drops if time > view.now - limits.warning_window]
    burst = _latest_burst(drops, limits)
    if burst and view.now - burst[-1] <= limits.critical_hold:
        return _finding(port, burst, recent or burst, limits, critical=True)
    if len(recent) >= limits.warning_drops:
        return _finding(port, recent, recent, limits, critical=False)
    return None


def _is_settled(view: View, port: Port, time: float) -> bool:
    """Whether the far end has had its chance to explain the drop by a shutdown or a restart."""
    age, far = view.now - time, port.peer
    if age > RESTART_SECONDS:
        return True
    overdue = overdue_after(view.interval(port))
    if port.state != "up" and age < overdue:
        return False
    if age < 2 * overdue and any(end.device.health == "doubtful" for end in port.ends):
        return False
    if far is None or not far.observed:
        return True
    return not time - RESTART_SECONDS < view.table.heard[far.row] < time - 1


def _latest_burst(drops: list[float], limits: Thresholds) -> list[float]:
    for last in range(len(drops) - 1, limits.critical_drops - 2, -1):
        if drops[last] - drops[last - limits.critical_drops + 1] <= limits.critical_window:
            return [t for t in drops[: last + 1] if drops[last] - t <= limits.critical_window]
    return []


def _finding(
    port: Port, drops: list[float], recent: list[float], limits: Thresholds, critical: bool
) -> Finding:
    window = limits.critical_window if critical else limits.warning_window
    limit = limits.critical_drops if critical else limits.warning_drops
    told = f"dropped {words.count(len(drops), 'time')} in {format_duration(window)}"
    culprit = words.near_end(port)
    return Finding(
        kind="link_flap",
        severity="critical" if critical else "warning",
        culprit=culprit,
        summary=f"Link {words.link(culprit)} {told}",
        action=f"Reseat the cable at {words.both_ends(culprit)}, and clean it if it is optical. "
        "If it drops again, replace it.",
        began_at=recent[0],
        evidence=[
            measure(port, "link_downs", len(drops), limit, "events", f"{told}; limit {limit}")
        ],
        rests_on=either_end([port], None),
        clear_after=0,  # the windows are the hysteresis
    )
