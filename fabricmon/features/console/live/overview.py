"""A fabric at a glance: its counts, and its hosts by rail."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.alert import SEVERITY_ORDER, Severity
from fabricmon.detect.engine import Watched
from fabricmon.fabric.health.state import is_down, link_states
from fabricmon.fabric.ports import UNKNOWN, UP
from fabricmon.fabric.table import NEVER
from fabricmon.features.console.live.blame import Involvement
from fabricmon.features.console.live.devices import EXPOSED, SOUND, STALE, DeviceStates
from fabricmon.features.console.live.links import Link, describe_links
from fabricmon.util.selector import DeviceSelector
from fabricmon.util.times import shown_time

MAX_NAMED = 8


class FabricSummary(BaseModel):
    name: str
    hosts: int
    switches: int
    rails: int
    ports: int = Field(description="Physical ports that some source has reported")
    ports_up: int
    ports_down: int = Field(description="Leaves out those never seen up, and those shut on purpose")
    ports_stale: int = Field(description="Their readings have stopped")
    switches_down: int
    first_switches_down: list[str] = Field(description=f"The names of up to {MAX_NAMED} of them")
    heard_at: str | None = Field(description="The time of the latest reading")
    firing: dict[Severity, int]


class HostRow(BaseModel):
    name: str
    alert: Involvement | None = Field(description="The firing alert that concerns it most")
    links: list[Link | None] = Field(description="In the order of `rails`; null where it has none")


class RailMap(BaseModel):
    rails: list[str]
    hosts: list[HostRow]
    matching: int = Field(description="Hosts on all pages")
    troubled: int = Field(description="Those at fault, victims, or with a link down or unknown")
    next: str | None = None


def summarise(watched: Watched, now: float) -> FabricSummary:
    fabric, table = watched.fabric, watched.fabric.table
    rows = np.flatnonzero(table.is_cable & (table.heard > NEVER))
    fresh = rows[table.fresh_until[rows] >= now]
    kinds = Counter(device.kind for device in fabric.ports.devices)
    firing = Counter(active.alert.current_severity for active in watched.tracker.active.values())
    down = [d.name for d in fabric.suspect_devices if d.health == "down" and d.kind != "host"]
    return FabricSummary(
        name=fabric.name,
        hosts=kinds["host"],
        switches=kinds["switch"],
        rails=len(fabric.rails.names),
        ports=len(rows),
        ports_up=int((table.state[fresh] == UP).sum()),
        ports_down=int(is_down(link_states(fabric, fresh, now)).sum()),
        ports_stale=len(rows) - len(fresh),
        switches_down=len(down),
        first_switches_down=sorted(down)[:MAX_NAMED],
        heard_at=shown_time(table.heard.max()),
        firing={severity: firing[severity] for severity in SEVERITY_ORDER},
    )


def name_search(text: str) -> Callable[[str], bool]:
    """Return a test for whether a device's name holds the text, or matches it as a pattern."""
    part, selector = text.casefold(), DeviceSelector(text)
    return lambda name: part in name.casefold() or selector.matches(name)


def rail_map(watched: Watched, now: float, search: str, worst_first: bool, page: slice) -> RailMap:
    fabric, rails, devices = watched.fabric, watched.fabric.rails, DeviceStates(watched, now)
    grid, blame, number = rails.grid, devices.blame, devices.index.number
    trouble = [devices.trouble[number[host]] if host in number else SOUND for host in rails.hosts]
    unread = ((link_states(fabric, grid, now) == UNKNOWN) & (grid > 0)).any(1)
    concern = np.maximum(np.array(trouble, np.intp), unread * STALE)

    chosen = np.arange(len(rails.hosts))
    if search:
        is_wanted = name_search(search)
        chosen = np.flatnonzero([is_wanted(host.name) for host in rails.hosts])
    if worst_first:
        chosen = chosen[np.argsort(-concern[chosen], kind="stable")]
    hosts = [rails.hosts[position] for position in chosen[page]]
    # The grid follows the cabling some seconds behind, so a row may have changed hands.
    by_row = fabric.ports.by_row
    cells = [
        [port if (port := by_row[row]) and port.device is host else None for row in rows]
        for host, rows in zip(hosts, grid[chosen[page]].tolist(), strict=True)
    ]
    ports = [port for row in cells for port in row if port]
    links = iter(describe_links(fabric, ports, blame, now))
    return RailMap(
        rails=rails.names,
        hosts=[
            HostRow(
                name=host.name,
                alert=next(iter(blame.of(host)), None),
                links=[next(links) if port else None for port in row],
            )
            for host, row in zip(hosts, cells, strict=True)
        ],
        matching=len(chosen),
        troubled=int((concern[chosen] > EXPOSED).sum()),
    )
