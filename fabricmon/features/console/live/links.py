"""Describe some links in a few figures each, without a Python loop over the whole fabric."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.alert import SEVERITY_ORDER, Member, Severity
from fabricmon.detect.engine import Watched
from fabricmon.fabric.health.errors import link_errors
from fabricmon.fabric.health.state import STATE_NAMES, LinkState, link_states
from fabricmon.fabric.health.traffic import IN, OUT, held_back, highest_rate, load
from fabricmon.fabric.ports import DOWN, INIT, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import FabricView
from fabricmon.web.alert_models import Place

LinkRole = Literal["culprit", "far_end", "victim", "exposed"]


class Involvement(BaseModel):
    id: str
    kind: str
    severity: Severity
    role: LinkRole = Field(
        description="From `members`. The two ends of one bad cable are `culprit` and `far_end`"
    )


class Link(BaseModel):
    """Each figure is from whichever end counts it, over its last readings. Null is unknown."""

    port: str
    peer: Place | None
    state: LinkState = Field(
        description="`unknown`: no end has fresh data. `unused`: never seen up"
    )
    speed_bps: float | None
    tx_ratio: float | None = Field(description="Share of the line rate")
    rx_ratio: float | None
    held_ratio: float | None = Field(description="Share of the time that its peer held it back")
    holding_ratio: float | None = Field(description="Share of the time that it held its peer back")
    errors_per_second: float | None = Field(description="Damaged data, by the highest counter")
    alert: Involvement | None = Field(description="The firing alert that concerns it most")


class Blame:
    """For each port row, the firing alert that concerns it most. Being the culprit counts first."""

    def __init__(self, watched: Watched) -> None:
        fabric = watched.fabric
        firing = sorted(
            watched.tracker.active.values(), key=lambda c: SEVERITY_ORDER[c.alert.current_severity]
        )
        self.alerts = [active.alert for active in firing]
        # 0 for none, then 1 to n for each alert's exposed and victims, n + 1 to 2n for its causes.
        self.rank: Array = np.zeros(len(fabric.table.id), np.intp)
        for number, alert in enumerate(self.alerts, 1):
            self.rank[_rows(fabric, [m for m in alert.with_role("exposed") if m.port])] = number
        self._exposed = self.rank > 0
        for number, active in enumerate(firing, 1):
            # These are the victims of `members`, which past its limit only counts them.
            rows = np.isin(fabric.table.id, active.tracking.victim_ids)
            self.rank[rows], self._exposed[rows] = number, False
        for number, alert in enumerate(self.alerts, len(firing) + 1):
            self.rank[_rows(fabric, alert.with_role("cause"))] = number

    def at(self, port: Port) -> Involvement | None:
        if not (rank := int(self.rank[port.row])):
            return None
        is_cause, position = divmod(rank - 1, len(self.alerts))
        alert = self.alerts[position]
        role: LinkRole = "exposed" if self._exposed[port.row] else "victim"
        if is_cause:
            is_far = alert.far_end == port.place and len(alert.with_role("cause")) <= 2
            role = "far_end" if is_far else "culprit"
        return Involvement(id=alert.id, kind=alert.kind, severity=alert.current_severity, role=role)


def _rows(fabric: Fabric, members: list[Member]) -> list[int]:
    """Return the members' port rows. A device stands for all its ports, unless some are named."""
    by_port = {each.device for each in members if each.port}
    places = [m.place for m in members if m.port or m.more_ports or m.device not in by_port]
    found = filter(None, map(fabric.ports.find, places))
    return [p.row for each in found for p in ([each] if isinstance(each, Port) else each.ports)]


def describe_links(fabric: Fabric, ports: Sequence[Port], blame: Blame, now: float) -> list[Link]:
    view = FabricView(fabric, now)
    rows = np.array([port.row for port in ports], np.intp)
    ends = np.array([rows, fabric.table.peer[rows]])
    traffic, held = load(view, rows).round(4), held_back(view, rows).round(4)
    errors = link_errors(fabric, ends, partial(highest_rate, view, ends))
    figures = {
        "speed_bps": view.speed_bps[rows],
        "tx_ratio": traffic[OUT],
        "rx_ratio": traffic[IN],
        "held_ratio": held[OUT],
        "holding_ratio": held[IN],
        "errors_per_second": np.fmax.reduce(errors).round(4),
    }
    known = {
        name: [value if math.isfinite(value) else None for value in values.tolist()]
        for name, values in figures.items()
    }
    states = link_states(fabric, rows, now).tolist()
    return [
        Link(
            port=port.name,
            peer=Place(device=port.peer.device.name, port=port.peer.name) if port.peer else None,
            state=STATE_NAMES[states[n]],
            alert=blame.at(port),
            **{name: values[n] for name, values in known.items()},
        )
        for n, port in enumerate(ports)
    ]


def is_down(states: Array) -> Array:
    down: Array = (states == DOWN) | (states == INIT)
    return down
