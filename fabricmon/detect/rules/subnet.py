"""An InfiniBand subnet with no master manager or a new one, and ports that it left in Init."""

from collections.abc import Iterator

from fabricmon.detect.alert import Evidence, Severity
from fabricmon.detect.finding import Finding, Input, either_end, measure
from fabricmon.detect.onsets import TOGETHER_SECONDS, runs
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.ports import INIT, Device, Port
from fabricmon.fabric.state import SubnetState
from fabricmon.model.duration import format_duration
from fabricmon.model.reading import SubnetManager
from fabricmon.model.settings import Seconds
from fabricmon.util.text import counted

HANDOVER_SECONDS = 300.0  # a device's links are back some minutes before its manager is


class Thresholds(RuleSettings):
    masterless_for: Seconds = 30
    """How long a subnet may have no master. A standby takes about this long to notice."""
    failover_hold: Seconds = 600
    """How long the warning about a new master stays open."""
    init_for: Seconds = 60
    """How long a port may stay in Init. A manager sweeps every 10 s by default."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    in_init = view.ports((view.table.state == INIT) & view.fresh & view.table.is_cable)
    in_init = [port for port in in_init if not port.peer or port.peer.device.health != "down"]
    subnets = [state for state in view.fabric.subnets.values() if state.fresh_until >= view.now]
    for state in subnets:
        recent = view.now - state.failed_over_at < limits.failover_hold
        if state.masterless_since is not None:
            yield _masterless(view, state, state.masterless_since, in_init, limits)
        elif recent and not _follows_an_outage(view, state):
            yield _failover(view, state, limits)
    gap = TOGETHER_SECONDS + max(map(view.interval, in_init), default=0)
    for ports in runs(in_init, lambda port: view.table.since[port.row], gap):
        yield _stuck(view, ports, limits)


def _masterless(
    view: View, state: SubnetState, since: float, in_init: list[Port], limits: Thresholds
) -> Finding:
    was = state.master.device if state.master else None
    finding = _about_subnet(
        view,
        state,
        was,
        "critical",
        since,
        f"Subnet {state.latest.name} has no master subnet manager",
        f"Start the subnet manager{f' on {was}' if was else ''}. Until then no port can "
        "come up, and traffic flows only until the next link change.",
    )
    # A partial discovery may have missed the master. If its device is down, that has an alert
    # already, and a standby should soon take over.
    is_down = any(each.health != "alive" for each in _devices(view, state.master))
    has_standby = any(each.state == "standby" for each in state.latest.managers)
    patience = 4 if state.latest.partial or (is_down and has_standby) else 1
    finding.opens = view.now - since >= patience * limits.masterless_for
    finding.victims = in_init
    return finding


def _failover(view: View, state: SubnetState, limits: Thresholds) -> Finding:
    assert state.former_master and state.master
    was, now = state.former_master.device, state.master.device
    finding = _about_subnet(
        view,
        state,
        was,
        "warning",
        state.failed_over_at,
        f"The master subnet manager of {state.latest.name} moved from {was} to {now}",
        f"Read the subnet manager's log on {was}, and make sure that a standby is running again.",
    )
    finding.last_event_at = state.failed_over_at
    finding.opens = all(each.health == "alive" for each in _devices(view, state.former_master))
    finding.wait = limits.masterless_for  # another source may yet show that its device is down
    return finding


def _devices(view: View, *managers: SubnetManager | None) -> list[Device]:
    found = (view.fabric.ports.find_device(each.device) for each in managers if each)
    return list(filter(None, found))


def _follows_an_outage(view: View, state: SubnetState) -> bool:
    """Return whether the master moved because its device went down, or has come back."""
    return any(
        each.start - TOGETHER_SECONDS <= state.failed_over_at <= each.end + HANDOVER_SECONDS
        for device in _devices(view, state.former_master, state.master)
        for each in (device.outage, *device.ended_outages)
    )


def _about_subnet(
    view: View,
    state: SubnetState,
    culprit: str | None,
    severity: Severity,
    began_at: float,
    summary: str,
    action: str,
) -> Finding:
    reporter = view.fabric.ports.find_device(state.reporter) or Device(state.reporter)
    device = (view.fabric.ports.find_device(culprit) or Device(culprit)) if culprit else reporter
    managers = [f"{each.device} ({each.state})" for each in state.latest.managers]
    inputs: list[Input] = [(port, None) for port in reporter.ports]
    return Finding(
        kind="subnet_manager",
        severity=severity,
        culprit=device,
        also=[f"subnet {state.latest.name}"],
        summary=summary,
        action=action,
        began_at=began_at,
        evidence=[
            Evidence(type="measure", text=f"Subnet managers: {words.some(managers) or 'none'}")
        ],
        inputs=inputs,
        clear_after=0,
        causes=[device] if culprit else [],
    )


def _stuck(view: View, ports: list[Port], limits: Thresholds) -> Finding:
    ports.sort(key=lambda port: (view.table.since[port.row], port.id))
    first = words.near_end(ports[0])
    began = float(view.table.since[ports[0].row])
    links = list(dict.fromkeys(words.near_end(port) for port in ports))
    text = f"has been in the Init state for {format_duration(view.now - began)}"
    return Finding(
        kind="port_init",
        severity="critical",
        culprit=first,
        also=[*links],
        interchangeable=True,
        summary=f"{counted(len(links), 'link')} stuck in the Init state: {words.some(links)}",
        action="Check that a subnet manager runs (`sminfo`), and read its log for these ports.",
        began_at=began,
        evidence=[measure(ports[0], "state", view.now - began, limits.init_for, "seconds", text)],
        inputs=either_end(links, None),
        clear_after=0,
        opens=view.now - began >= limits.init_for,
        causes=[],  # the manager has left them, and nothing says which one should not have
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "subnet_manager", "subnet", "An InfiniBand subnet has no master manager, or a new one"
        ),
        Kind(
            "port_init",
            "init",
            "InfiniBand ports have a link but were never made active",
            inhibited_by=("subnet_manager",),
        ),
    ),
    needs=("subnet", "state"),
)
