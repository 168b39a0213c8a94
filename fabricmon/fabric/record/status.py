"""Apply what a reading says of a port besides its values: state, speed, parts and neighbour."""

import math
from typing import Any

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.identify.peers import join_peer
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import NOT_A_CABLE, STATE_CODES, Feed, Port, Span, SpeedClaim
from fabricmon.fabric.record import downs
from fabricmon.fabric.speeds import apply_speed
from fabricmon.fabric.state import Fabric
from fabricmon.model.info import PORT_INFO
from fabricmon.model.reading import PortReading, PortState, Reading

LONGEST_TEXT = 1024
_SHAPES_RAILS = ("role", "pci_address", "model")
_NO_SERIAL = {"", "n/a", "na", "none", "null", "unknown", "-"}


def apply_facts(
    fabric: Fabric, feed: Feed, reported: PortReading, reading: Reading, interval: float
) -> None:
    port, time = feed.port, reading.time
    rail = port.declared_rail if reported.rail is None else str(reported.rail)
    layer = reported.link_layer or port.link_layer
    if (rail, layer) != (port.declared_rail, port.link_layer):
        port.declared_rail, port.link_layer = rail, layer
        fabric.layout += 1
    _apply_info(fabric, port, known_text(reported.info, PORT_INFO), time)
    if reported.state and _has_the_say(feed, reported.state, time, interval):
        _set_state(fabric, feed, reported, time, interval)
    feed.state = reported.state or feed.state
    if reported.peer and join_peer(fabric, port, reported.peer, time):
        fabric.table.best_speed_bps[port.row] = fabric.table.best_width[port.row] = math.nan
    elif reported.state in ("down", "admin_down"):
        port.names_peer = False
    if port.state not in ("down", "admin_down") and reported.state not in ("down", "admin_down"):
        claim = SpeedClaim(reported.speed_bps, reported.width, reading.rank, interval)
        apply_speed(fabric, feed, claim, time)
    fabric.observer.changed(port)


def known_text(info: dict[str, Any], keys: dict[str, str]) -> dict[str, str]:
    return {
        key: str(value)[:LONGEST_TEXT]
        for key, value in info.items()
        if key in keys and isinstance(value, str | int | float)
    }


def _apply_info(fabric: Fabric, port: Port, info: dict[str, str], time: float) -> None:
    if info.get("module_serial", "").strip("0 ").casefold() in _NO_SERIAL:
        info.pop("module_serial", None)
    was, now = port.info.get("module_serial"), info.get("module_serial")
    if was and now and was.strip() != now.strip():
        _start_afresh(fabric, port, time)
        fabric.record("part_swap", port, time, part="module", was=was, now=now)
    if any(key in info and info[key] != port.info.get(key) for key in _SHAPES_RAILS):
        fabric.layout += 1
    fabric.info_changes += not info.items() <= port.info.items()
    port.info.update(info)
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
                counter.forget_windows(end.row)
        fabric.observer.forgot_errors(end)


def _start_afresh(fabric: Fabric, port: Port, time: float) -> None:
    """A new part answers for nothing that the old one did, at either end."""
    forget_faults(fabric, port)
    if port.state != "admin_down":
        port.shut = Span(time, time)  # nor for the drop by which it came in
    for end in port.ends:
        for column, gauge in fabric.gauges.items():
            if column.name == "optic_rx_dbm" or (end is port and column.signal.topic != "pcie"):
                gauge.forget(end.row)


def _has_the_say(feed: Feed, state: PortState, time: float, interval: float) -> bool:
    """Sources read at different moments. So a second one counts only when it sees a change."""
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
        port.shut.end = time
    fabric.record("state", port, began, was=was, now=state)
    if was == "up" and state == "down" and not _counts_downs(fabric, port, reported):
        downs.add_downs(fabric, port, [began], count=1, gap=False)


def _counts_downs(fabric: Fabric, port: Port, reported: PortReading) -> bool:
    counter = fabric.counters.get(Column("link_downs"))
    if counter and counter.saturated[counter.slot(port.row)]:
        return False
    return "link_downs" in reported.values or bool(counter and counter.slot(port.row))
