"""Describe some links in a few figures each, without a Python loop over the whole fabric."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Severity
from fabricmon.detect.engine import Watched
from fabricmon.fabric.health.errors import link_errors
from fabricmon.fabric.health.state import STATE_NAMES, LinkState, link_states
from fabricmon.fabric.health.traffic import IN, OUT, held_back, highest_rate, load
from fabricmon.fabric.ports import DOWN, INIT, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.fabric.view import FabricView
from fabricmon.util.times import rfc3339
from fabricmon.web.alert_models import Place


class Involvement(BaseModel):
    id: str
    kind: str
    severity: Severity
    role: Literal["culprit", "far_end", "victim"] = Field(description="`far_end` faces the culprit")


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
        open_alerts = sorted(
            watched.tracker.active.values(), key=lambda c: SEVERITY_ORDER[c.alert.current_severity]
        )
        self.alerts = [active.alert for active in open_alerts]
        touched = [each.tracking.victim_ids for each in open_alerts]  # `members` is cut short
        ids = np.fromiter(itertools.chain.from_iterable(touched), np.int64)
        numbers = np.repeat(np.arange(1, len(open_alerts) + 1), [len(each) for each in touched])
        by_id = np.zeros(max(fabric.ports.last_id, ids.max(initial=0)) + 1, np.intp)
        np.maximum.at(by_id, ids, numbers)
        # 0 for none, then 1 to n for each alert's victims, then n + 1 to 2n for its culprits.
        self.rank: Array = by_id[fabric.table.id]
        for number, alert in enumerate(self.alerts, len(open_alerts) + 1):
            self.rank[[port.row for port in _culprits(fabric, alert)]] = number

    def at(self, port: Port) -> Involvement | None:
        if not (rank := int(self.rank[port.row])):
            return None
        is_culprit, position = divmod(rank - 1, len(self.alerts))
        alert = self.alerts[position]
        is_far = alert.far_end == port.place and not _is_one_of_many_causes(alert, port)
        return Involvement(
            id=alert.id,
            kind=alert.kind,
            severity=alert.current_severity,
            role=("far_end" if is_far else "culprit") if is_culprit else "victim",
        )


def _is_one_of_many_causes(alert: Alert, port: Port) -> bool:
    """Return whether it is on one of several links at fault, which all count alike."""
    causes = [each.place for each in alert.with_role("cause")]
    return len(causes) > 2 and port.place in causes


def _culprits(fabric: Fabric, alert: Alert) -> list[Port]:
    """Return the ports at fault, and the one that faces the culprit.

    A device that is at fault stands for all of its ports, unless some of them are named.
    """
    causes = alert.with_role("cause")
    by_port = {each.device for each in causes if each.port}
    places = [m.place for m in causes if m.port or m.more_ports or m.device not in by_port]
    places += [alert.far_end] if alert.far_end and alert.culprit in places else []
    found = filter(None, map(fabric.ports.find, places))
    return [port for each in found for port in ([each] if isinstance(each, Port) else each.ports)]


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


def shown_time(time: float) -> str | None:
    return rfc3339(float(time)) if time > NEVER else None
