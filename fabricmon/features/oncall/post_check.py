"""Compare the links under a maintenance window with what they were before it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Literal, get_args

import msgspec
import numpy as np
from msgspec import Struct

from fabricmon.detect.active import ActiveAlert
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import LinkLimits, is_slower
from fabricmon.fabric.health.optics import dimmest_light_dbm
from fabricmon.fabric.health.port_limits import PortLimits
from fabricmon.fabric.health.state import link_states
from fabricmon.fabric.intent import Cabling
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import ADMIN_DOWN, INIT, UP, Port
from fabricmon.fabric.table import Array
from fabricmon.features.oncall.condition import LINK_KINDS

EARLY_START = 3600.0  # work often begins before its window is declared
MAX_LISTED = 2000

Outcome = Literal["down", "worse", "unknown"]


class Problem(Struct):
    outcome: Outcome
    end: Place
    far_end: Place | None
    text: str

    def __str__(self) -> str:
        return f"{self.end}{f' to {self.far_end}' if self.far_end else ''}: {self.text}"


class PostCheck(Struct):
    """How the links came out of a window. It is stored, so a new field needs a default."""

    closed_at: float
    links: int  # that were in use before the window
    counts: dict[Outcome, int]
    problems: list[Problem]
    v: int = 1


@dataclass(frozen=True)
class Baseline:
    """The ports as they were before a window, one array for each property. NaN is unknown."""

    id: Array
    in_use: Array
    peer_id: Array
    speed_bps: Array
    width: Array
    light: Array

    @classmethod
    def take(cls, view: View, rows: Array, starts_at: float) -> "Baseline":
        table = view.table
        down = view.fresh & (table.state > UP)
        long_down = down & ~(table.seen_up & (table.since >= starts_at - EARLY_START))
        in_use = table.is_cable & (table.seen_up | view.far(table.seen_up))
        in_use &= ~long_down & ~view.far(long_down)
        columns = (
            table.id,
            in_use,
            view.far(table.id),
            table.speed_bps,
            table.width,
            dimmest_light_dbm(view),
        )
        return cls(*(column[rows].astype(float) for column in columns))

    def join(self, other: "Baseline") -> "Baseline":
        return Baseline(*map(np.append, vars(self).values(), vars(other).values()))

    def encode(self) -> str:
        lists = {name: column.tolist() for name, column in vars(self).items()}
        return msgspec.json.encode({"v": 1} | lists).decode()

    @classmethod
    def decode(cls, text: str) -> "Baseline":
        lists = msgspec.json.decode(text)
        return cls(*(np.array(lists[field.name], float) for field in fields(cls)))

    def rows(self, view: View) -> Array:
        """Return each port's row in the table now, or 0 if it has merged or retired."""
        order = np.argsort(view.table.id)
        at = np.searchsorted(view.table.id, self.id, sorter=order)
        rows = order[np.minimum(at, len(order) - 1)]
        return np.where(view.table.id[rows] == self.id, rows, 0)


def compare(
    view: View,
    before: Baseline,
    open_alerts: Iterable[ActiveAlert],
    starts_at: float,
    limits: PortLimits[LinkLimits],
    has_plan: bool,
) -> PostCheck:
    """Judge the links that were in use. `has_plan` says that the window has brought a plan."""
    rows = before.rows(view)
    in_use = np.zeros(view.size, bool)
    in_use[rows[(before.in_use > 0) & (rows > 0)]] = True
    by_link: dict[int, tuple[Outcome, Port, str]] = {}
    found = (
        *(_off_plan(view, in_use) if has_plan else ()),
        *_changes(view, before, rows, in_use, limits),
        *_new_alerts(view, open_alerts, in_use, starts_at),
    )
    for outcome, port, text in found:
        by_link.setdefault(min(end.id for end in port.ends), (outcome, port, text))
    outcomes = [outcome for outcome, _, _ in by_link.values()]
    counts = {outcome: outcomes.count(outcome) for outcome in get_args(Outcome)}
    problems = [
        Problem(outcome, port.place, port.peer.place if port.peer else None, text)
        for outcome, port, text in list(by_link.values())[:MAX_LISTED]
    ]
    links = int(in_use.sum() - (in_use & view.far(in_use)).sum() // 2)
    return PostCheck(view.now, links, counts, problems)


def _off_plan(view: View, in_use: Array) -> Iterator[tuple[Outcome, Port, str]]:
    for each in (view.fabric.intent.cabling or Cabling()).miswired:
        if in_use[each.port.row] and view.up[each.port.row]:
            yield "worse", each.port, f"is not as planned: it should lead to {each.wanted}"


def _changes(
    view: View, before: Baseline, rows: Array, in_use: Array, limits: PortLimits[LinkLimits]
) -> Iterator[tuple[Outcome, Port, str]]:
    table = view.table

    def earlier(values: Array) -> Array:
        by_row = np.full(view.size, np.nan)
        by_row[rows] = values
        return by_row

    codes = link_states(view.fabric, np.arange(view.size), view.now)
    for port in view.ports(in_use & view.fresh & (table.state > UP)):
        states = {ADMIN_DOWN: "is still shut", INIT: "is back, but was not made active"}
        yield "down", port, states.get(int(codes[port.row]), "did not come back")
    back = in_use & view.fresh & view.up
    speed, width, light = map(earlier, (before.speed_bps, before.width, before.light))
    for port in view.ports(back & is_slower(table.speed_bps, speed)):
        now, was = words.speed(table.speed_bps[port.row]), words.speed(speed[port.row])
        yield "worse", port, f"runs at {now}, and ran at {was}"
    for port in view.ports(back & (table.width < width) & ~(table.speed_bps >= speed)):
        yield "worse", port, f"has {table.width[port.row]:.0f} lanes, and had {width[port.row]:.0f}"
    peer, by_id = earlier(before.peer_id), view.fabric.ports.by_id
    cabling = view.fabric.intent.cabling or Cabling()
    moved = (peer > 0) & (table.peer > 0) & (view.far(table.id) != peer)
    for port in view.ports(back & moved):
        if port in cabling.as_planned:
            light[port.row] = np.nan  # it comes from another laser
        elif former := by_id.get(int(peer[port.row])):
            yield "worse", port, f"is cabled differently: it led to {former}"
    lost = light - dimmest_light_dbm(view)
    fade_db = limits.values(lambda rules: rules.optic_degraded.fade_db)
    for port in view.ports(back & (lost >= fade_db)):
        yield "worse", port, f"receives {lost[port.row]:.1f} dB less light"
    for port in view.ports(in_use & ~view.fresh & ~view.far(view.fresh)):
        yield "unknown", port, "neither end is being read"


def _new_alerts(
    view: View, open_alerts: Iterable[ActiveAlert], in_use: Array, starts_at: float
) -> Iterator[tuple[Outcome, Port, str]]:
    by_id = view.fabric.ports.by_id
    for active in open_alerts:
        alert, tracking = active.alert, active.tracking
        lasting = alert.kind != "link_down" and tracking.quiet_since is None
        if alert.kind in LINK_KINDS and lasting and alert.opened_at >= starts_at:
            for port in (by_id[number] for number in tracking.port_ids if number in by_id):
                if in_use[port.row]:
                    yield "worse", port, alert.summary
