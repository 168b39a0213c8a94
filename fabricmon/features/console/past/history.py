"""Read a history, and shape it for the API."""

import math
from typing import Literal, cast

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from fabricmon.fabric.table import Array
from fabricmon.features.console.past.levels import read_levels
from fabricmon.features.console.past.marks import read_errors, read_events, read_states
from fabricmon.features.console.past.scope import Scope, Steps, find_subjects
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.definitions.events import EventRow
from fabricmon.features.reports.request import ReportRequest
from fabricmon.storage.history.periods import HOUR, widen
from fabricmon.storage.tables import fabrics, ports
from fabricmon.util.times import rfc3339

Measure = Literal[
    "watched", "down", "flaps", "excused", "swaps", "errors", "discards",
    "sent", "received", "held", "holding", "light", "heat",
]  # fmt: skip


class Track(BaseModel):
    """One end of a link, a device, or with no `device` the whole fabric."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    device: str | None
    port: str | None
    series: dict[Measure, list[float | None]]
    """A value for each step, or null for unknown. `watched` is a share of the time, and `down`
    counts ports. `flaps`, `excused` (other drops), `swaps`, `errors` and `discards` are counts.
    `sent` and `received` are bytes a second. `held` and `holding` are the worst port's share of
    the time. `light` is the hour's least in dBm, and `heat` its highest in degrees Celsius"""


class History(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, populate_by_name=True)

    start: str = Field(alias="from")
    end: str = Field(alias="to")
    step: int
    """In seconds. The window is widened to whole steps"""
    kept_since: str
    """When this fabric's history begins"""
    hourly_rates: bool = False
    """Some steps have the mean traffic and stalls of their whole hour"""
    tracks: list[Track] = []
    events: list[EventRow] = []
    """The latest 100 drops, part swaps, restarts and changes of speed, newest first"""
    event_count: int = 0


def history_start(connection: sa.Connection, fabric: str) -> float | None:
    """Return when a fabric's stored history begins, or None if it has none."""
    first = connection.scalar(sa.select(sa.func.min(ports.c.first_seen)).filter_by(fabric=fabric))
    kept = connection.scalar(sa.select(fabrics.c.kept_since).filter_by(fabric=fabric))
    return None if first is None else float(max(first, kept or 0))


def read_history(
    connection: sa.Connection,
    fabric: str,
    device: str | None,
    port_id: int | None,
    *,
    steps: Steps,
    kept_since: float,
    fresh_ids: Array,
    now: float,
) -> History:
    """Read the history of a port's link, or else of a device, or else of the fabric."""
    start, end = rfc3339(steps.start), rfc3339(steps.end)
    history = History(start=start, end=end, step=steps.seconds, kept_since=rfc3339(kept_since))
    request = ReportRequest("events", *widen(steps.start, steps.end, HOUR))
    catalog = Catalog(connection, fabric, request)
    subjects = find_subjects(catalog, device, port_id)
    if not subjects:
        return history
    scope = Scope(connection, catalog, subjects, steps)
    measures = read_states(connection, scope, fresh_ids, now)
    counts, events, history.event_count = read_events(connection, scope)
    levels, history.hourly_rates = read_levels(connection, scope, measures)
    measures |= counts | levels | read_errors(connection, scope, measures["watched"])
    history.events = [EventRow.model_validate(row) for row in events]
    for n, subject in enumerate(subjects):
        known = {name: rows[n] for name, rows in measures.items() if np.isfinite(rows[n]).any()}
        series = {cast(Measure, name): _shown(values) for name, values in known.items()}
        history.tracks.append(Track(device=subject.device, port=subject.port, series=series))
    return history


def _shown(values: Array) -> list[float | None]:
    """Round the values, but keep counts exact."""
    return [
        None if not math.isfinite(value) else value if value % 1 == 0 else float(f"{value:.5g}")
        for value in values.tolist()
    ]
