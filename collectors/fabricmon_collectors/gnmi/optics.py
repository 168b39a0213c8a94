"""A module's gauges, as the signals of one port."""

from typing import Any

from fabricmon.model.signals import DARK_DBM, INDEX_RANGES, SIGNALS
from fabricmon_collectors.gnmi.store import SAMPLE_LIFE, Record

_LANE_GAUGES = ("optic_rx_dbm", "optic_tx_dbm", "optic_bias_amperes")


def gauges(record: Record, now: float, channels: tuple[int, ...] | None) -> dict[str, Any]:
    """`channels` picks the lanes of one port where a module is split among several."""
    values: dict[str, Any] = {}
    first_lane = 1
    for (name, index), cell in record.cells.items():
        if name not in SIGNALS:
            continue
        if index == 0:
            first_lane = 0
        period = cell.stream.period
        is_old = period and now - cell.received > SAMPLE_LIFE * period
        if is_old and cell.rule.field.kind == "gauge":
            continue
        if index is None:
            values[name] = cell.value
        elif not channels or index in channels:
            values.setdefault(name, {})[index] = cell.value
    _number_lanes(values, 0 if channels and 0 in channels else first_lane)
    return values


def _number_lanes(values: dict[str, Any], first: int) -> None:
    """Count from 1, and leave out unused lanes: those with no bias and no light either way."""
    rx, tx, bias = (values.pop(name, {}) for name in _LANE_GAUGES)
    unused = {
        lane
        for lane, amperes in bias.items()
        if amperes == 0 and rx.get(lane, DARK_DBM) == tx.get(lane, DARK_DBM) == DARK_DBM
    }
    for name, lanes in zip(_LANE_GAUGES, (rx, tx, bias), strict=True):
        for lane, value in lanes.items():
            if lane not in unused and lane + 1 - first in INDEX_RANGES["lane"]:
                values.setdefault(name, {})[str(lane + 1 - first)] = value
