"""Say why an alert still fires when its fault no longer shows, and what will end it."""

from itertools import pairwise

from fabricmon.detect.active import ActiveAlert
from fabricmon.detect.engine import Engine
from fabricmon.detect.subjects import condition
from fabricmon.fabric.health.limits import FlapLimits
from fabricmon.fabric.state import Fabric
from fabricmon.model.duration import format_duration

RECENT_DROPS = 8


def why_still_firing(engine: Engine, fabric: str, alert_id: str, now: float) -> str | None:
    """Return the reason in words, or None if the fault still shows or the alert is not ours."""
    watched = engine.watched.get(fabric)
    if not (watched and (active := watched.tracker.active.get(alert_id))) or active.alert.stale:
        return None
    if (since := active.tracking.quiet_since) is not None:
        own = condition(active.alert.kind)
        subjects = [each for each in active.tracking.subjects if condition(each.kind) == own]
        wait = max((each.clear_after for each in subjects), default=0)
        idle = max((each.proof.patience for each in subjects if each.proof), default=0)
        load = f" under load, or for {format_duration(idle)} without" if idle > wait else ""
        return (
            f"The fault has not shown for {format_duration(max(1, now - since))}. "
            f"The alert ends when it has stayed away for at least {format_duration(wait)}{load}."
        )
    if active.alert.kind == "link_flap":
        culprit = watched.fabric.ports.find(active.alert.culprit)
        limits = engine.settings.limits_for(watched.fabric).of(culprit)
        return _after_flaps(watched.fabric, active, limits.link_flap, now)
    return None


def _after_flaps(fabric: Fabric, active: ActiveAlert, limits: FlapLimits, now: float) -> str | None:
    """Explain the wait, once the link has been up for longer than between its latest drops."""
    ports = list(filter(None, map(fabric.ports.by_id.get, active.tracking.port_ids)))
    drops = sorted(time for port in ports for time in port.downs[-RECENT_DROPS:])
    longest_gap = max((later - time for time, later in pairwise(drops)), default=0)
    if not drops or now - drops[-1] <= longest_gap or any(p.state == "down" for p in ports):
        return None
    return (
        f"The last drop was {format_duration(now - drops[-1])} ago. A link stays critical for "
        f"{format_duration(limits.critical_hold)} after a burst of drops, and a warning while it "
        f"has {limits.warning_drops} drops in {format_duration(limits.warning_window)}. "
        "To end this sooner, verify the repair."
    )
