"""A setting that differs from the intent, from comparable ports, or from the link's far end."""

from collections.abc import Iterator

from fabricmon.detect.drift import SETTINGS, Drift, compare_settings
from fabricmon.detect.finding import Finding, observation
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.ports import Port
from fabricmon.model.settings import Seconds

MAX_NAMED = 64


class Thresholds(RuleSettings):
    settle_for: Seconds = 120
    """How long a setting must differ. A change reaches the two ends of a link one by one."""
    after_restart: Seconds = 600
    """How long a device that has restarted is given to apply its settings."""
    clear_after: Seconds = 60
    """How long the setting must be right again."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    fabric = view.fabric
    # Settings seldom change, and comparing them takes a pass over every port.
    version = fabric.layout, fabric.info_changes, fabric.intent, id(fabric.rails)
    for drift in fabric.cached("drifts", version, lambda: compare_settings(fabric).drifts):
        for onset, wave in view.waves("config_drift", drift.ports).items():
            ports = [port for port in wave if _is_settled(view, port, limits)]
            finding = _finding(view, drift, ports or wave, bool(ports), limits)
            # A setting that goes wrong on many ports at once is one alert.
            finding.also.append(f"setting {drift.setting} since {onset:.0f}")
            yield finding


def _is_settled(view: View, port: Port, limits: Thresholds) -> bool:
    """Return whether the port is up, and has had time to apply its settings since a restart."""
    restarted = max(end.device.outage.end for end in port.ends)
    working = view.up[port.row] and view.fresh[port.row]
    return bool(working) and view.now - restarted >= limits.after_restart


def _finding(
    view: View, drift: Drift, ports: list[Port], opens: bool, limits: Thresholds
) -> Finding:
    name, first = SETTINGS[drift.setting], ports[0]
    text = f"{name} {drift.actual}, but {drift.against} has {drift.expected}"
    several = len(ports) > 1
    who = f"{len(ports):,} ports ({words.some(ports)}) have" if several else f"{first} has"
    action = f"Set the {name} to {drift.expected} on {words.some(ports)}"
    if drift.against == "the far end":
        action = f"Give both ends the same {name}: {words.both_ends(first)}"
    return Finding(
        kind="config_drift",
        severity="warning",
        culprit=first.device if several and all(p.device is first.device for p in ports) else first,
        also=[*ports[:MAX_NAMED]],
        summary=f"{who} {text}",
        action=f"{action}, and save the setting so that it survives a restart.",
        began_at=view.now,
        evidence=[observation(port, f"{port}: {text}") for port in ports[:8]],
        inputs=[(port, None) for port in ports[:MAX_NAMED]],
        clear_after=limits.clear_after,
        opens=opens,
        wait=limits.settle_for,
        causes=ports,
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "config_drift",
            "config",
            "A setting differs from the intent, or from most of the fabric",
        ),
    ),
    needs=("state",),
    slow=True,
)
