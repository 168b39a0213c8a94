"""The state of a link, from what both of its ends report."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from fabricmon.fabric.ports import ADMIN_DOWN, DOWN, INIT, STATE_CODES, UNKNOWN, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.model.reading import PortState

UNUSED = -1  # down, and neither planned nor ever seen up

LinkState = PortState | Literal["unknown", "unused"]
STATE_NAMES: dict[int, LinkState] = {code: name for name, code in STATE_CODES.items()}
STATE_NAMES |= {UNKNOWN: "unknown", UNUSED: "unused"}


def link_states(fabric: Fabric, rows: Array, now: float) -> Array:
    """Return the state of the link at each of these port rows, as keys of `STATE_NAMES`.

    It is the port's own state while that is fresh, and else its peer's. A link that is down
    counts as shut if the last report from either end said so.
    """
    table = fabric.table
    ends = np.array([rows, table.peer[rows]])
    reported = table.state[ends]
    own, far = np.where(table.fresh_until[ends] >= now, reported, UNKNOWN)
    states = np.where(own == UNKNOWN, far, own)
    shut = (reported == ADMIN_DOWN).any(0)
    wanted = (table.seen_up[ends] | table.planned[ends]).any(0)
    when_down = np.where(shut, ADMIN_DOWN, np.where(wanted, DOWN, UNUSED))
    return np.where(states == DOWN, when_down, states)


def is_down(states: Array) -> Array:
    """Return which of these link states are those of a link that should work and does not."""
    down: Array = (states == DOWN) | (states == INIT)
    return down


def inactive_ends(fabric: Fabric, port: Port, until: float = np.inf) -> list[Port]:
    """Return the ends of a link that last reported `down` or `init`, or none if it is shut.

    An end that changed its state after `until` is left out.
    """
    ends = [end for end in port.ends if fabric.table.since[end.row] <= until]
    shut = any(end.state == "admin_down" for end in ends)
    return [] if shut else [end for end in ends if end.state in ("down", "init")]


def seen_inactive_for(fabric: Fabric, ports: Iterable[Port], since: float) -> float:
    """Return the seconds from `since` to the last reading that showed one of the ports inactive.

    One reading proves no more than a moment, however slow the poll. So a port counts only from its
    second reading in that state, with no further drop between the two.
    """
    table, last = fabric.table, since
    for row in (port.row for port in ports if port.state in ("down", "init")):
        heard = table.heard[row]
        # A change is dated half an interval before the reading that shows it.
        if heard - table.since[row] > 0.75 * table.interval[row] and heard > table.dropped_at[row]:
            last = max(last, float(heard))
    return last - since if last > since else 0.0
