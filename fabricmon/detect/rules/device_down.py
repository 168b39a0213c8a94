"""A switch or host whose links are all down.

`fabric.liveness` decides which devices those are.
"""

from collections.abc import Iterator

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, either_end
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.ports import Device, Port
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds
from fabricmon.util.text import counted


class Thresholds(RuleSettings):
    down_for: Seconds = 60
    """How long the device must stay down."""
    clear_after: Seconds = 60
    """How long it must be back."""
    repeat_window: Seconds = 3600
    """An outage shorter than `down_for` still alerts if another one like it ended this recently."""
    repeat_clear_after: Seconds = 900
    """How long a device that keeps going down must be back."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    down = {d: _links(view, d) for d in view.fabric.suspect_devices if d.health == "down"}
    blamed: set[Device] = set()
    # A host behind a dead switch has lost all of its links too. The larger device is the cause.
    for device in sorted(down, key=lambda d: (-len(down[d]), d.heard, d.name)):
        links = down[device]
        if not all(port.peer and port.peer.device in blamed for port in links):
            blamed.add(device)
            yield _finding(view, device, links, limits)


def _links(view: View, device: Device) -> list[Port]:
    in_use = (p for p in device.ports if p.peer or view.table.seen_up[p.row])
    return [port for port in in_use if view.table.is_cable[port.row]]


def _is_repeat(view: View, device: Device, links: list[Port], limits: Thresholds) -> bool:
    """Return whether the device had another short outage lately.

    Drops during an outage do not count as flaps, so nothing else would show a crash loop.
    """
    before = device.ended_outage
    if device.outage.start - before.end > limits.repeat_window:
        return False
    return before.end - before.start < limits.down_for + max(map(view.interval, links), default=0)


def _finding(view: View, device: Device, links: list[Port], limits: Thresholds) -> Finding:
    host, began = device.kind == "host", device.outage.start
    seen = "it has stopped reporting" if device.observed else "it is not monitored"
    if any(view.fresh[port.row] and port.state == "down" for port in links):
        seen = "it still reports"
        summary = f"{device.name} is running, but has lost its {counted(len(links), 'link')}"
        action = f"Read the log of {device.name} for a driver, firmware or ASIC fault."
    elif host:
        summary = f"Host {device.name} is down or restarting"
        action = f"If nobody is restarting {device.name}, check its power and console."
    else:
        summary = f"Switch {device.name} is down, with its {counted(len(links), 'link')}"
        action = f"Check the power and console of {device.name}. Do not touch its cables."
    repeat = _is_repeat(view, device, links, limits)
    if repeat:
        ago = format_duration(began - device.ended_outage.start)
        summary += f"; it also went down {ago} earlier"
    return Finding(
        kind="device_down",
        severity="warning" if host else "critical",  # a scheduler notices a lost host itself
        culprit=device,
        summary=summary,
        action=action,
        began_at=began,
        evidence=[
            Evidence(
                type="measure",
                text=f"{counted(len(links), 'link')} of {device.name} went down, and {seen}",
                device=device.name,
                signal="state",
                value=round(view.now - began),
                threshold=limits.down_for,
                unit="seconds",
            )
        ],
        inputs=either_end(links, None),
        clear_after=limits.repeat_clear_after if repeat else limits.clear_after,
        opens=repeat or view.now - began >= limits.down_for,
        victims=[port.peer or port for port in links],
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "device_down",
            "device",
            "A switch or host is off, or has lost all of its links",
            drains=True,
        ),
    ),
    needs=("state",),
)
