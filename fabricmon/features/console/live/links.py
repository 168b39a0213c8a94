"""Describe some links in a few figures each, without a Python loop over the whole fabric."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.fabric.health.errors import link_errors
from fabricmon.fabric.health.state import STATE_NAMES, LinkState, link_states
from fabricmon.fabric.health.traffic import IN, OUT, held_back, highest_rate, load
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.view import FabricView
from fabricmon.features.console.live.blame import Blame, Involvement
from fabricmon.web.alert_models import Place


class Link(BaseModel):
    """Each figure is from whichever end counts it, over its last readings. Null is unknown."""

    port: str
    peer: Place | None
    rail: str | None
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
            rail=fabric.rails.of(port),
            state=STATE_NAMES[states[n]],
            alert=blame.at(port),
            **{name: values[n] for name, values in known.items()},
        )
        for n, port in enumerate(ports)
    ]
