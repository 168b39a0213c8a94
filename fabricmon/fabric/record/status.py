"""Record a port's status: its state, speed, width, module and neighbour."""

import math
from functools import lru_cache
from operator import attrgetter
from typing import Any

from fabricmon.collect.packed_values import Layout
from fabricmon.fabric.count.columns import LINK_DOWNS
from fabricmon.fabric.identify.confinement import is_confined, without_refused_claims
from fabricmon.fabric.identify.peers import join_peer
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import (
    DOWN_STATES,
    NOT_A_CABLE,
    STATE_CODES,
    Feed,
    Port,
    Span,
    SpeedClaim,
)
from fabricmon.fabric.record import downs
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.model.info import CONDITIONS, MODULE_FACTS, PORT_INFO
from fabricmon.model.reading import PortReading, PortState, Reading, Values
from fabricmon.util.sharing import SharedDict, compact

STATUS = (
    *("guid", "mac", "aliases", "state", "speed_bps", "width"),
    *("peer", "info", "link_layer", "rail"),
)
"""The fields of a port's status. Checkpoints store them, so the order must not change."""
status_of = attrgetter(*STATUS)

LONGEST_TEXT = 1024
_SHAPES_RAILS = ("role", "pci_address", "model")
_NO_SERIAL = {"", "n/a", "na", "none", "null", "unknown", "-"}
_NO_VALUES: Values = {}
speed_claim = lru_cache(maxsize=256)(SpeedClaim)  # most ports make the same one


def is_old_news(feed: Feed, reported: PortReading) -> bool:
    """Return whether a report says nothing new, apart from its values.

    If so, the feed may keep this report in place of its equal one.
    """
    if not feed.recorded or reported.state not in (None, feed.port.state):
        return False
    if feed.reported is reported:
        return True
    same = bool(status_of(feed.reported) == status_of(reported))
    if same and _is_compact(reported):
        feed.reported = reported  # an agent's later readings come with this very object
    return same


def _is_compact(reported: PortReading) -> bool:
    """Return whether a report is part of an agent's key, which has no values and never changes."""
    return type(reported.info) is SharedDict and isinstance(reported.values, Layout)


def record_status(fabric: Fabric, feed: Feed, reported: PortReading, reading: Reading) -> None:
    """Bring the port up to date with its report."""
    allowed = reported
    if is_confined(reading):
        allowed = without_refused_claims(fabric, feed, reported, reading.time)
    _end_conditions(fabric, feed, reported)
    _apply_status(fabric, feed, allowed, reading)
    feed.reported = reported if _is_compact(reported) else compact(reported, _NO_VALUES)
    # A refused claim is judged again with each reading, as the other end may come to agree.
    feed.recorded = allowed is reported
    feed.source.gives_state |= reported.state is not None


def is_cable_seen(port: Port) -> bool:
    """Return whether a source names the far end of the port's link, and not only a plan."""
    if not any("presumed_peer" in end.info for end in port.ends):
        return port.peer is not None
    claims = (feed.reported for end in port.ends for feed in end.feeds if feed.recorded)
    return any(each.peer and "presumed_peer" not in each.info for each in claims)


def _end_conditions(fabric: Fabric, feed: Feed, reported: PortReading) -> None:
    """Remove each condition that no source of the port reports any longer."""
    port = feed.port
    for key in port.info.keys() & CONDITIONS:
        others = (each.reported.info for each in port.feeds if each is not feed and each.recorded)
        if not any(key in info for info in (reported.info, *others)):
            port.all_info = {name: text for name, text in port.all_info.items() if name != key}
            fabric.info_changes += 1


def _apply_status(fabric: Fabric, feed: Feed, reported: PortReading, reading: Reading) -> None:
    port, time, interval = feed.port, reading.time, feed.source.interval
    rail = port.declared_rail if reported.rail is None else str(reported.rail)
    layer = reported.link_layer or port.link_layer
    if (rail, layer) != (port.declared_rail, port.link_layer):
        port.declared_rail, port.link_layer = rail, layer
        fabric.layout += 1
    _apply_info(fabric, port, known_text(reported.info, PORT_INFO), time)
    if reported.state and _may_set_state(feed, reported.state, time, interval):
        _set_state(fabric, feed, reported, time, interval)
    feed.state = reported.state or feed.state
    overruled = "presumed_peer" in reported.info and is_cable_seen(port)
    if reported.peer and not overruled and join_peer(fabric, port, reported.peer, time):
        fabric.table.best_speed_bps[port.row] = fabric.table.best_width[port.row] = math.nan
    elif reported.state in DOWN_STATES:
        port.names_peer = False
    has_link = port.state not in DOWN_STATES and reported.state not in DOWN_STATES
    if has_link and (reported.speed_bps or reported.width):
        claim = speed_claim(reported.speed_bps, reported.width, reading.rank, interval)
        _apply_speed(fabric, feed, claim, time)
    fabric.observer.changed(port)


def known_text(info: dict[str, Any], keys: dict[str, str]) -> dict[str, str]:
    """Return the entries of `info` that have a known key, as text of a bounded length."""
    return {
        key: str(value)[:LONGEST_TEXT]
        for key, value in info.items()
        if key in keys and isinstance(value, str | int | float)
    }


def _apply_info(fabric: Fabric, port: Port, info: dict[str, str], time: float) -> None:
    if info.get("module_serial", "").strip("0 ").casefold() in _NO_SERIAL:
        info.pop("module_serial", None)
    known, was, now = port.all_info, port.module_serial, info.get("module_serial")
    if was and now and was.strip() != now.strip():
        _forget_old_module(fabric, port, time)
        fabric.record("part_swap", port, time, part="module", was=was, now=now)
        known = {key: text for key, text in known.items() if key not in MODULE_FACTS}
    if any(key in info and info[key] != known.get(key) for key in _SHAPES_RAILS):
        fabric.layout += 1
    if not info.items() <= known.items():
        fabric.info_changes += 1
        port.all_info = known | info
    fabric.ports.note_serial(port)
    fabric.table.is_cable[port.row] = port.info.get("role") not in NOT_A_CABLE
    if (bits := info.get("wait_tick_bit_times", "")).isdecimal() and 0 < int(bits) < 2**32:
        fabric.table.wait_tick_bits[port.row] = int(bits)


def forget_faults(fabric: Fabric, port: Port) -> None:
    """Stop the rules from judging a link by its earlier drops and errors. History keeps them."""
    downs.forget_downs(fabric, port)
    for end in port.ends:
        for counter in fabric.counters.values():
            if counter.column.signal.topic in ("error", "fec"):
                counter.totals.forget_windows(end.row)
        fabric.observer.forgot_counts(end)


def _forget_old_module(fabric: Fabric, port: Port, time: float) -> None:
    """Forget the faults and optic readings of a replaced module, at both ends of its link."""
    forget_faults(fabric, port)
    if port.state != "admin_down":
        port.shut = Span(time, time)  # this excuses the drop that the swap caused
    for end in port.ends:
        for column, gauge in fabric.gauges.items():
            if column.name == "optic_rx_dbm" or (end is port and column.signal.topic != "pcie"):
                gauge.start_afresh(end.row)


def _may_set_state(feed: Feed, state: PortState, time: float, interval: float) -> bool:
    """Return whether this source's report of another state counts.

    Sources read at different moments, so a second source counts only when it sees a change.
    """
    port, setter = feed.port, feed.port.state_feed
    if state == port.state:
        return False
    if setter is None or setter is feed or time - setter.time > stale_after(interval):
        return True
    if {state, port.state} == {"down", "admin_down"}:
        return state == "admin_down"  # not every source can tell the two apart
    return feed.state is not None and state != feed.state and time >= setter.time - interval


def _set_state(
    fabric: Fabric, feed: Feed, reported: PortReading, time: float, interval: float
) -> None:
    port, table, state = feed.port, fabric.table, reported.state
    assert state
    was, port.state, port.state_feed = port.state, state, feed
    began = max(feed.time, time - interval) / 2 + time / 2 if was else time
    if was == "up" and reported.down_times and feed.time < max(reported.down_times) <= time:
        began = max(reported.down_times)
    table.state[port.row], table.since[port.row] = STATE_CODES[state], began
    if state == "up" and not table.seen_up[port.row]:
        table.seen_up[port.row] = True
        fabric.layout += 1
    if was:
        table.training_until[port.row] = time + downs.TRAINING_SECONDS
    if state == "admin_down":
        port.shut = Span(began, math.inf)
        downs.drop_excused(fabric, [port])
    elif was == "admin_down":
        port.shut = Span(port.shut.start, time)
    fabric.record("state", port, began, was=was, now=state)
    if was == "up" and state == "down" and not _counts_downs(fabric, port, reported):
        downs.add_downs(fabric, port, [began], count=1, gap=False)


def _counts_downs(fabric: Fabric, port: Port, reported: PortReading) -> bool:
    """Return whether a working `link_downs` counter will count this port's drops."""
    counter = fabric.counters.get(LINK_DOWNS)
    if counter and (count := counter.at(port.row)).until > NEVER:
        return not count.saturated
    return "link_downs" in reported.values


def _apply_speed(fabric: Fabric, feed: Feed, claim: SpeedClaim, time: float) -> None:
    """Take the speed and width from the best source. Another only fills in what that one lacks."""
    port, chosen = feed.port, feed.port.speed_feed
    earlier, feed.speed = feed.speed, claim
    if chosen and chosen is not feed and (rival := chosen.speed):
        # A source that has always disagreed is still wrong when its rival stops.
        is_new = not earlier or earlier.speed_bps != claim.speed_bps or earlier.width != claim.width
        rival_stopped = time - chosen.time > stale_after(rival.interval)
        takes_over = is_new and (rival_stopped or (earlier and claim.rank == rival.rank))
        if claim.rank <= rival.rank and not takes_over:
            speed = None if rival.speed_bps else claim.speed_bps
            _set_speed(fabric, port, speed, None if rival.width else claim.width, time)
            return
        if claim.rank > rival.rank and earlier is None:
            _forget_first_claim(fabric, port, claim)
    port.speed_feed = feed
    _set_speed(fabric, port, claim.speed_bps, claim.width, time)


def _forget_first_claim(fabric: Fabric, port: Port, better: SpeedClaim) -> None:
    """Forget the speed that a worse source gave first. The link itself has not changed."""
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
