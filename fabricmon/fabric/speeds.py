"""Decide a link's speed and width when several sources report them."""

import math

from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import Feed, Port, SpeedClaim
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER


def apply_speed(fabric: Fabric, feed: Feed, claim: SpeedClaim, time: float) -> None:
    """Take the claim of the best source. Another source only fills in what that one lacks."""
    if not (claim.speed_bps or claim.width):
        return
    port, chosen = feed.port, feed.port.speed_feed
    earlier, feed.speed = feed.speed, claim
    if chosen is None or chosen is feed or chosen.speed is None:
        port.speed_feed = feed
        _set_speed(fabric, port, claim.speed_bps, claim.width, time)
        return
    rival = chosen.speed
    if claim.rank > rival.rank:
        port.speed_feed = feed
        if earlier is None:
            _forget_first_claim(fabric, port, claim)
        _set_speed(fabric, port, claim.speed_bps, claim.width, time)
        return
    # A source that has always disagreed is still wrong when its rival stops, so it must bring news.
    news = earlier is None or (earlier.speed_bps, earlier.width) != (claim.speed_bps, claim.width)
    rival_stopped = time - chosen.time > stale_after(rival.interval)
    if news and (rival_stopped or (earlier is not None and claim.rank == rival.rank)):
        port.speed_feed = feed
        _set_speed(fabric, port, claim.speed_bps, claim.width, time)
    else:
        speed = None if rival.speed_bps else claim.speed_bps
        _set_speed(fabric, port, speed, None if rival.width else claim.width, time)


def _forget_first_claim(fabric: Fabric, port: Port, better: SpeedClaim) -> None:
    """Drop what a worse source said before the better one spoke, as the link has not changed."""
    table, row = fabric.table, port.row
    if table.speed_since[row] > NEVER:
        return
    if better.speed_bps:
        table.speed_bps[row] = table.best_speed_bps[row] = math.nan
    if better.width:
        table.width[row] = table.best_width[row] = math.nan


def _set_speed(
    fabric: Fabric, port: Port, speed_bps: float | None, lanes: int | None, time: float
) -> None:
    table, row = fabric.table, port.row
    was_bps, was_width = float(table.speed_bps[row]), float(table.width[row])
    speed, width = speed_bps or was_bps, lanes or was_width
    table.speed_bps[row], table.width[row] = speed, width
    if abs(speed - was_bps) > 0 or abs(width - was_width) > 0:  # false where either is unknown
        table.speed_since[row] = time
        change = {"was_bps": was_bps, "now_bps": speed, "was_width": was_width, "now_width": width}
        known = {key: value for key, value in change.items() if not math.isnan(value)}
        fabric.record("speed", port, time, **known)
    if not math.isnan(speed) and not speed <= table.best_speed_bps[row]:
        table.best_speed_bps[row] = speed
        fabric.layout += 1
    if not math.isnan(width) and not width <= table.best_width[row]:
        table.best_width[row] = width
