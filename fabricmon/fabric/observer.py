"""The interface through which a fabric reports its changes, as to the history."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.ports import Port
from fabricmon.fabric.table import Array

EventKind = Literal[
    "state",  # `was`, `now`
    "down",  # `count`; `excused` by a shutdown or restart; `gap` if the time is unknown
    "speed",  # `was_bps`, `now_bps`, `was_width`, `now_width`
    "restart",  # of the port's device
    "part_swap",  # `part` (module or adapter), `was`, `now`
    "recabled",  # `peer`, a port id
    "unplugged",  # its cable was removed on purpose, so it is now a spare
    "merged",  # `into`, a port id
    "retired",
]


@dataclass(frozen=True)
class Event:
    kind: EventKind
    port: Port
    time: float
    detail: dict[str, Any] = field(default_factory=dict)


class Observer:
    """Listens to one fabric. Each hook does nothing by default; its arrays line up by port."""

    def counted(self, increases: Increases) -> None:
        """Counters have been read."""

    def switched(self, column: Column, rows: Array) -> None:
        """A counter has become idle on these ports, or has ceased to be."""

    def measured(self, column: Column, rows: Array, times: Array, values: Array) -> None:
        """Gauges have been read."""

    def judged(self, slow: Collection[Port], now: float) -> None:
        """The rules have run, and found these ports slow. The health of devices is up to date."""

    def watch_ended(self, rows: Array, starts: Array, ends: Array) -> None:
        """These ports are heard again after a gap, so their earlier watch has ended."""

    def happened(self, event: Event) -> None:
        """An event has happened. After `merged` or `retired`, the port's row will be reused."""

    def forgot_counts(self, port: Port) -> None:
        """The port's baselines or recent errors have been forgotten, as after a part swap."""

    def reassigned(self, merged_id: int, survivor: Port | None) -> None:
        """A merged port's history belongs to another survivor, or with None to no other port."""

    def changed(self, port: Port) -> None:
        """The port or its device has a new name, state, peer, drop or other detail."""
