"""A link that was up or is planned, and is now down although nobody shut it."""

from collections.abc import Iterator

import numpy as np

from fabricmon.detect.finding import Finding, either_end, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.causes import advice
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.state import link_states, seen_inactive_for
from fabricmon.fabric.ports import DOWN, UP
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds


class Thresholds(RuleSettings):
    down_for: Seconds = 60
    """How long a link must stay down. A shorter drop counts towards `link_flap`."""
    clear_after: Seconds = 60
    """How long it must be up again."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    table = view.table
    rows = np.flatnonzero((table.state == DOWN) & view.fresh & table.is_cable)
    for port in view.fabric.ports.at(rows[link_states(view.fabric, rows, view.now) == DOWN]):
        began = float(table.since[port.row])
        # The clock starts anew when the far end is enabled, or a device is back from an outage.
        excused_until = max(max(end.shut.end, end.device.outage.end) for end in port.ends)
        lasted = seen_inactive_for(view.fabric, [port], max(began, excused_until))
        far = port.peer
        if far and table.state[far.row] == UP and table.heard[far.row] > began + limits.down_for:
            far = None  # it is up, so it leads elsewhere now
        culprit = words.near_end(port) if far else port
        text = f"has been down for {format_duration(view.now - began)}"
        reseat = (
            f"Check that the cable is seated at {words.both_ends(culprit)}, "
            "and replace it if the link stays down."
        )
        yield Finding(
            kind="link_down",
            severity="critical",
            culprit=culprit,
            summary=f"Link {words.link(culprit)} is down",
            action=f"{advice(culprit, reseat)} If the link is no longer needed, shut the port.",
            began_at=began,
            evidence=[measure(port, "state", view.now - began, limits.down_for, "seconds", text)],
            inputs=either_end([port], None),
            clear_after=limits.clear_after,
            opens=lasted >= limits.down_for
            and all(end.device.health == "alive" for end in port.ends),
        )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "link_down",
            "link",
            "A link that should be up is down",
            inhibited_by=("device_down",),
            drains=True,
        ),
    ),
    needs=("state",),
)
