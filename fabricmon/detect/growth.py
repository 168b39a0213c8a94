"""Decide when an alert has grown so much that its receivers should hear of it again."""

from fabricmon.detect.active import ActiveAlert

NEWS = ("opened", "escalated", "sharpened", "grew")  # receivers are told of these at once
FACTOR = 2
LEAST_NEW_VICTIMS = 4
SETTLE_SECONDS = 120.0  # after the last news; the readings of one event take a while to arrive


def has_grown(active: ActiveAlert, now: float) -> bool:
    """Return whether the victims have doubled since the alert's last news."""
    alert, before = active.alert, active.tracking.announced_victims
    if before is None or alert.affected_count < max(FACTOR * before, before + LEAST_NEW_VICTIMS):
        return False
    news = (change.time for change in alert.timeline if change.event in NEWS)
    return now - max(news, default=alert.opened_at) >= SETTLE_SECONDS
