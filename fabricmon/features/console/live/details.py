"""One device with its links, and one port with both of its ends."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.engine import Watched
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.health.state import is_down, link_states
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import DOWN_STATES, Device, Port
from fabricmon.fabric.series import series
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.features.console.live.blame import Involvement, blame_of
from fabricmon.features.console.live.devices import DeviceStates, DeviceSummary
from fabricmon.features.console.live.links import Link, describe_links
from fabricmon.model.reading import DeviceKind, LinkLayer, PortState
from fabricmon.model.signals import SIGNALS, Topic
from fabricmon.util.times import rfc3339, shown_time

SERIES_SECONDS = 900  # more than the windows hold
MAX_DOWNS = 20
MAX_ALERTS = 20
_ORDER = {name: position for position, name in enumerate(SIGNALS)}


class DeviceDetail(DeviceSummary):
    info: dict[str, str]
    sources: list[str]
    alerts: list[Involvement] = Field(description=f"The first {MAX_ALERTS} that concern it")
    links: list[Link]
    next: str | None = None


class Value(BaseModel):
    signal: str
    index: int | None = Field(description="The priority, queue, lane or bin")
    kind: Literal["counter", "gauge"]
    topic: Topic
    unit: str
    value: int | float = Field(description="A gauge's reading, or a counter's total")
    rate: float | None = Field(None, description="A counter's latest increase per second")
    saturated: bool = False
    stale: bool


class Series(BaseModel):
    signal: str
    label: str
    unit: str
    points: list[tuple[str, float]] = Field(description="The rate or mean of each half minute")


class End(BaseModel):
    device: str
    kind: DeviceKind | None
    port: str
    link_layer: LinkLayer | None
    state: PortState | None = Field(description="The last that was reported")
    since: str | None
    heard_at: str | None = Field(description="Null where no source watches this end")
    stale: bool
    speed_bps: float | None
    width: int | None
    info: dict[str, str]
    location: dict[str, str]
    device_down: bool = Field(description="Its whole device is down, whatever it last reported")
    downs: list[str] = Field(description="Its latest drops that nothing explains")
    last_drop: str | None = Field(description="For any reason, also the death of its device")
    values: list[Value]
    series: list[Series] = Field(description="The last 13 minutes of traffic, and of what moved")


class PortDetail(BaseModel):
    fabric: str
    rail: str | None
    link: Link
    near_end: End
    far_end: End | None


def describe_device(
    watched: Watched, device: Device, now: float, worst_first: bool, page: slice
) -> DeviceDetail:
    ports = sorted(device.ports, key=lambda port: natural_order(port.name))
    blame = blame_of(watched)
    if worst_first:
        rows = np.array([port.row for port in ports], np.intp)
        down = is_down(link_states(watched.fabric, rows, now))
        signs = [blame.has_role("victim")[rows], down, blame.has_role("cause")[rows]]
        ports = [ports[position] for position in np.lexsort(~np.array(signs))]
    return DeviceDetail(
        **DeviceStates(watched, now).summarise(device).model_dump(),
        info=device.info,
        sources=sorted(device.sources),
        alerts=blame.of(device, MAX_ALERTS),
        links=describe_links(watched.fabric, ports[page], blame, now),
    )


def describe_port(watched: Watched, port: Port, now: float) -> PortDetail:
    fabric = watched.fabric
    return PortDetail(
        fabric=fabric.name,
        rail=fabric.rails.of(port),
        link=describe_links(fabric, [port], blame_of(watched), now)[0],
        near_end=_end(fabric, port, now),
        far_end=_end(fabric, port.peer, now) if port.peer else None,
    )


def _end(fabric: Fabric, port: Port, now: float) -> End:
    table, row = fabric.table, port.row
    width = _finite(table.width[row])
    values = sorted(_values(fabric, row, now), key=lambda v: (_ORDER[v.signal], v.index or 0))
    return End(
        device=port.device.name,
        kind=port.device.kind,
        port=port.name,
        link_layer=port.link_layer,
        state=port.state,
        since=shown_time(table.since[row]),
        heard_at=shown_time(table.heard[row]),
        stale=bool(table.fresh_until[row] < now),
        speed_bps=_finite(table.speed_bps[row]),
        width=None if width is None else int(width),
        info=port.all_info,
        location=port.location,
        device_down=port.device.health == "down",
        last_drop=shown_time(_last_drop(fabric, port)),
        downs=[rfc3339(time) for time in port.downs[-MAX_DOWNS:]],
        values=values,
        series=[
            Series(
                signal=signal,
                label=line.label,
                unit=line.unit,
                points=[(rfc3339(time), value) for time, value in line.points],
            )
            for signal in dict.fromkeys(value.signal for value in values)
            for line in series(fabric, port, signal, now - SERIES_SECONDS)
            if _is_always_charted(line.column) or any(value for _, value in line.points)
        ],
    )


def _last_drop(fabric: Fabric, port: Port) -> float:
    table, row = fabric.table, port.row
    times = [float(table.dropped_at[row]), *port.downs]
    if table.seen_up[row] and port.state in DOWN_STATES:
        times.append(float(table.since[row]))
    elif port.state == "up" and port.device.health == "down":  # it could not say so itself
        times.append(port.device.outage.start)
    return max(times)


def _is_always_charted(column: Column) -> bool:
    return column.signal.kind == "gauge" or column.signal.topic == "traffic"


def _values(fabric: Fabric, row: int, now: float) -> Iterator[Value]:
    for column, counter in fabric.counters.items():
        if (count := counter.at(row)).until > NEVER:
            total, scale = count.total, column.signal.scale
            value = _value(column, total / scale if scale > 1 else total, count.fresh_until < now)
            value.saturated = count.saturated
            value.rate = None if value.stale else _finite(count.rate)
            yield value
    for column, gauge in fabric.gauges.items():
        if gauge.time[slot := gauge.slot(row)] > NEVER:
            yield _value(column, float(gauge.value[slot]), gauge.fresh_until[slot] < now)


def _value(column: Column, value: float, stale: bool) -> Value:
    signal = column.signal
    return Value(
        signal=signal.name,
        index=column.index,
        kind=signal.kind,
        topic=signal.topic,
        unit=signal.unit,
        value=value,
        stale=bool(stale),
    )


def _finite(number: float) -> float | None:
    return float(f"{number:.6g}") if np.isfinite(number) else None
