"""A switch or host whose links are all down.

`fabric.liveness` decides which devices those are.
"""

from collections.abc import Iterator
from dataclasses import replace

from fabricmon.detect.alert import Evidence, Severity
from fabricmon.detect.finding import Finding, either_end, observation
from fabricmon.detect.onsets import TOGETHER_SECONDS, runs
from fabricmon.detect.outages import began_at, dark_devices, is_running, is_silent, links_of
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.state import seen_inactive_for
from fabricmon.fabric.ports import Device, Port
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds
from fabricmon.util.text import counted

RESTART_LOOP = 3  # an update may restart a host twice


class Thresholds(RuleSettings):
    down_for: Seconds = 60
    """How long the device must stay down. A switch then pages, and a host gets an `info` alert."""
    restart_within: Seconds = 900
    """How long a host may take to restart. It then gets a warning, unless it is drained."""
    reset_within: Seconds = 120
    """The same, for a host that still reports, and so may only be resetting its NICs."""
    clear_after: Seconds = 60
    """How long it must be back."""
    repeat_window: Seconds = 3600
    """Within this time, a switch pages at its second brief outage, and a host warns at its third
    restart."""
    repeat_clear_after: Seconds = 900
    """How long a device that keeps going down must be back."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    down = {d: links_of(view, d) for d in view.fabric.suspect_devices if d.health == "down"}
    blamed: set[Device] = set()
    for device, witness in view.once(dark_devices).items():
        if device.kind != "host":
            blamed.add(device)
            yield _dark_switch(view, device, witness, limits)

    def likeliest_first(device: Device) -> tuple[object, ...]:
        return not _is_silent_switch(view, device), -len(down[device]), device.heard, device.name

    stranded = []
    for device in sorted(down, key=likeliest_first):
        links = down[device]
        if _is_explained(view, device, links, blamed):
            continue
        blamed.add(device)
        if device.kind != "host":
            yield _switch(view, device, links, limits)
        elif _may_have_lost_its_switch(view, device, links):
            stranded.append(_host(view, device, links, limits))
        else:
            yield _host(view, device, links, limits)
    for together in runs(stranded, lambda each: each.began_at, TOGETHER_SECONDS):
        yield _unseen_switch(together) if len(together) > 1 else together[0]


def _is_silent_switch(view: View, device: Device) -> bool:
    return device.kind != "host" and is_silent(view, device)


def _is_explained(view: View, device: Device, links: list[Port], blamed: set[Device]) -> bool:
    """Return whether the device has lost its links because of what happened at their far ends."""
    if _is_silent_switch(view, device):
        return False
    far = [port.peer.device if port.peer else None for port in links]
    if device.kind != "host":
        if not device.observed and all(_was_reset(view, port.peer, device) for port in links):
            return True
        far = [each for each in far if not each or each.kind != "host"] or far
    elif is_silent(view, device) and any(
        abs(began_at(view, each) - began_at(view, device)) <= TOGETHER_SECONDS
        for each in blamed.intersection(far)
        if each and _is_silent_switch(view, each)
    ):
        return True  # it has lost power with its switch
    return all(each in blamed for each in far)


def _was_reset(view: View, nic: Port | None, down: Device) -> bool:
    """Return whether the NIC's counters started again as the outage began. No switch does that."""
    if nic is None:
        return False
    return bool(view.table.cleared_at[nic.row] >= down.outage.start - view.interval(nic))


def _may_have_lost_its_switch(view: View, host: Device, links: list[Port]) -> bool:
    unknown = not any(port.peer or _was_reset(view, port, host) for port in links)
    return unknown and is_running(view, host)


def _lasted(view: View, device: Device, links: list[Port]) -> float:
    """Return for how long the device has been seen down.

    The clock starts anew when a switch that went down with it is back, as its links must train.
    """
    start = device.outage.start
    switches = {p.peer.device for p in links if p.peer and p.peer.device.kind != "host"}
    away = (span for switch in switches for span in (switch.outage, switch.silence))
    ended = (s.end for s in away if s.start <= start + TOGETHER_SECONDS and s.end <= view.now)
    ends = (end for port in links for end in port.ends)
    return seen_inactive_for(view.fabric, ends, max([start, *ended]))


def _switch(view: View, switch: Device, links: list[Port], limits: Thresholds) -> Finding:
    finding = _finding(view, switch, links, "critical", limits)
    if not is_running(view, switch):
        finding.summary = f"Switch {switch.name} is down, with its {counted(len(links), 'link')}"
        finding.action = f"Check the power and console of {switch.name}. Do not touch its cables."
    # Drops during an outage do not count as flaps, so nothing else would show a crash loop.
    brief = limits.down_for + max(map(view.interval, links), default=0)
    for before in switch.earlier_outages[-1:]:
        recent = switch.outage.start - before.end <= limits.repeat_window
        if recent and before.end - before.start < brief and _is_its_own_outage(view, switch, links):
            ago = format_duration(switch.outage.start - before.start)
            finding.summary += f"; it also went down {ago} earlier"
            finding.opens, finding.clear_after = True, limits.repeat_clear_after
    return finding


def _is_its_own_outage(view: View, switch: Device, links: list[Port]) -> bool:
    """Return False if only hosts show the outage, and they may all be resetting their NICs."""
    witnesses = {port.peer.device for port in links if port.peer and view.down[port.row]}
    return switch.observed or any(
        each.kind != "host" or any(view.up[port.row] for port in links_of(view, each))
        for each in witnesses
    )


def _host(view: View, host: Device, links: list[Port], limits: Thresholds) -> Finding:
    finding = _finding(view, host, links, "info", limits)
    lasted, allowed = _lasted(view, host, links), limits.restart_within
    if is_running(view, host):
        # After a restart, its agent may be up before its links are.
        watched_for = view.now - max(view.table.watched_since[port.row] for port in links)
        allowed = allowed if watched_for < limits.reset_within else limits.reset_within
    else:
        state = "is down" if lasted >= allowed else "is down or restarting"
        finding.summary = f"Host {host.name} {state}"
        finding.action = f"If nobody is working on {host.name}, check its power and console."
    restarts = 1 + sum(
        each.end - each.start >= limits.reset_within
        for each in host.earlier_outages
        if host.outage.start - each.end <= limits.repeat_window
    )
    if looping := restarts >= RESTART_LOOP:
        window = format_duration(limits.repeat_window)
        finding.summary += f"; it has gone down {restarts} times in {window}"
        finding.clear_after = limits.repeat_clear_after
    if view.is_drained(host.name):
        finding.summary += "; its scheduler says that it is drained"
    elif lasted >= (limits.reset_within if looping else allowed):
        finding.severity = "warning"  # no page, because a scheduler notices a lost host itself
    return finding


def _finding(
    view: View, device: Device, links: list[Port], severity: Severity, limits: Thresholds
) -> Finding:
    """Return the finding for a device that still reports. The callers reword it for others."""
    began, lost = began_at(view, device), counted(len(links), "link")
    seen = "it has stopped reporting" if device.observed else "it is not monitored"
    seen = "it still reports" if is_running(view, device) else seen
    return Finding(
        kind="device_down",
        severity=severity,
        culprit=device,
        summary=f"{device.name} is running, but has lost its {lost}",
        action=f"Read the log of {device.name} for a driver, firmware or ASIC fault.",
        began_at=began,
        evidence=[
            Evidence(
                type="measure",
                text=f"{lost} of {device.name} went down, and {seen}",
                device=device.name,
                signal="state",
                value=round(view.now - began),
                threshold=limits.down_for,
                unit="seconds",
            ),
            *_moved_managers(view, device, began),
        ],
        inputs=either_end(links, None),
        clear_after=limits.clear_after,
        opens=_lasted(view, device, links) >= limits.down_for,
        victims=[port.peer or port for port in links],
    )


def _moved_managers(view: View, device: Device, began: float) -> Iterator[Evidence]:
    for state in view.fabric.subnets.values():
        was, now = state.former_master, state.master
        moved_since = state.failed_over_at >= began - TOGETHER_SECONDS
        if was and now and moved_since and view.fabric.ports.find_device(was.device) is device:
            yield observation(device, f"The master subnet manager has moved to {now.device}")


def _dark_switch(view: View, switch: Device, witness: Device, limits: Thresholds) -> Finding:
    """Return the finding for a switch that fell silent as `witness` was seen to go down."""
    text = f"{switch.name} stopped reporting as {witness.name} went down"
    return replace(
        _finding(view, switch, links_of(view, switch), "critical", limits),
        summary=f"Switch {text}",
        action=f"Check the power and console of {switch.name} and {witness.name}.",
        began_at=began_at(view, witness),
        evidence=[observation(switch, f"{text}, and no live neighbour sees its links")],
        opens=_lasted(view, witness, links_of(view, witness)) >= limits.down_for,
    )


def _unseen_switch(hosts: list[Finding]) -> Finding:
    """Return one finding for running hosts that lose all links together, with no known far end."""
    nics = [port for each in hosts for port in each.victims]
    names = words.some(sorted(each.culprit.name for each in hosts), most=6)
    return replace(
        hosts[0],
        severity="critical",
        culprit=nics[0],
        also=[each.culprit for each in hosts],
        summary=f"{len(hosts)} running hosts lost all of their links together, so their switch is "
        f"the likely cause: {names}",
        action=f"Check the switch that {words.located(nics[0])} is cabled to, before any cable.",
        evidence=[item for each in hosts for item in each.evidence],
        inputs=either_end(nics, None),
        causes=[],
        victims=nics,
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
