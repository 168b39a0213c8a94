"""A source or a NIC that has stopped reporting while, as far as anyone knows, its links are up."""

from collections import defaultdict
from collections.abc import Iterator

from fabricmon.detect.alert import Evidence, Severity
from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.onsets import TOGETHER_SECONDS, runs
from fabricmon.detect.outages import dark_devices
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.rules import device_down
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import UP, Device, DeviceSource, Port
from fabricmon.fabric.table import NEVER
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds
from fabricmon.util.group_by import group_by

SHARED_CAUSE = 3  # if this many devices go quiet on one source, the source is at fault
# After this long, a source that another one has replaced no longer counts as a gap.
REPLACED_AFTER = 3600.0
# A reading may cover only some ports, so a port may be silent for longer than its source.
NIC_SILENCE_FACTOR = 3

Quiet = tuple[Device, DeviceSource]


class Thresholds(RuleSettings):
    warn_after: Seconds = 600
    """How long a gap lasts before it goes from `info` to a warning. A host that may be restarting
    gets `device_down.restart_within`, if that is longer."""


def find(view: View, limits: Thresholds, outages: device_down.Thresholds) -> Iterator[Finding]:
    by_source: dict[str, list[Quiet]] = defaultdict(list)
    # A device's later gaps go with its first, or one long gap would absorb a whole fleet's.
    since: dict[Device, float] = {}
    for device in view.fabric.ports.devices:
        for source in device.sources.values():
            silence = view.now - max(source.heard, view.started)
            if silence > stale_after(source.interval) and _is_missed(view, device, source):
                by_source[source.name].append((device, source))
                since[device] = min(source.heard, since.get(device, source.heard))
    for quiet in by_source.values():
        quiet.sort(key=lambda pair: (pair[1].heard, pair[0].name))
        # Sources that stop at the same moment were last heard up to an interval apart.
        gap = TOGETHER_SECONDS + max(source.interval for _, source in quiet)
        for run in runs(quiet, lambda pair: since[pair[0]], gap):
            for group in [run] if len(run) >= SHARED_CAUSE else [[one] for one in run]:
                yield _finding(view, group, limits, outages)
    lost = _lost_nics(view)
    gap = TOGETHER_SECONDS + max(map(view.interval, lost), default=0)
    for nics in runs(lost, lambda nic: view.table.heard[nic.row], gap):
        by_host = group_by(nics, lambda nic: nic.device)
        for together in [nics] if len(by_host) >= SHARED_CAUSE else by_host.values():
            yield _nic_finding(view, together, limits)


def _lost_nics(view: View) -> list[Port]:
    """Return the NICs that their hosts no longer report: they have hung, or left the PCI bus."""
    lost = []
    rows = view.rails.grid.ravel()
    unheard = (view.table.state == UP) & view.up & ~view.fresh
    for nic in view.fabric.ports.at(rows[unheard[rows]]):
        last = max(view.table.heard[nic.row], view.started)
        if _is_in_a_pod(nic):  # its host still lists it, but with no state
            last = max([last, *(feed.time for feed in nic.feeds)])
        if any(
            source.regular
            and source.heard - last > NIC_SILENCE_FACTOR * stale_after(source.interval)
            and nic.state_feed in source.feeds.values()
            for source in nic.device.sources.values()
        ):
            lost.append(nic)
    return lost


def _is_in_a_pod(port: Port) -> bool:
    return "other_namespace" in port.info


def _is_missed(view: View, device: Device, source: DeviceSource) -> bool:
    if not source.regular or not source.feeds or device.health != "alive":
        return False
    if not source.gives_state and any(other.gives_state for other in device.sources.values()):
        return False  # a side table, such as optics, that the device may simply lack
    if _has_nothing_to_read(view, source):
        return False
    switches = {port.peer.device for port in device.ports if port.peer}
    if device in view.once(dark_devices) or {each.health for each in switches} == {"down"}:
        return False  # it is cut off, and listed under the device that is down
    return view.now - source.heard < REPLACED_AFTER or not _is_covered(view, source)


def _has_nothing_to_read(view: View, source: DeviceSource) -> bool:
    """Return whether pods have taken all of its ports, as another source still says."""
    return all(
        _is_in_a_pod(feed.port)
        and any(
            view.now - other.time <= stale_after(other.source.interval) and other.source.gives_state
            for other in feed.port.feeds
        )
        for feed in source.feeds.values()
    )


def _is_covered(view: View, source: DeviceSource) -> bool:
    return all(view.fresh[feed.port.row] for feed in source.feeds.values())


def _severity(
    view: View, group: list[Quiet], limits: Thresholds, outages: device_down.Thresholds
) -> Severity:
    first, source = group[0]
    if all(device.kind == "host" and view.is_drained(device.name) for device, _ in group):
        return "info"
    since = max(source.heard, *(_links_up_since(view, device) for device, _ in group))
    ends = (end for port in first.ports for end in port.ends)
    may_be_off = (
        len(group) == 1 and first.kind == "host" and not any(view.fresh[e.row] for e in ends)
    )
    allowed = max(limits.warn_after, outages.restart_within if may_be_off else 0)
    return "warning" if view.now - since >= allowed else "info"


def _is_booting(view: View, device: Device, source: DeviceSource, limits: Thresholds) -> bool:
    """Return whether the device is still starting: its links are back, but its source is not."""
    back_at = device.outage.end
    return source.heard < back_at <= view.now < back_at + limits.warn_after


def _links_up_since(view: View, device: Device) -> float:
    """Return since when neighbours have seen the device. Its links are back before its agent is."""
    table = view.table
    far = (port.peer for port in device.ports if port.peer and port.peer.state == "up")
    seen = (end for end in far if view.fresh[end.row] and end.device.health != "down")
    # A link that was up at first sight may have been so for long.
    back = (
        max(table.since[end.row], end.device.silence.end)
        if table.training_until[end.row] > NEVER
        else NEVER
        for end in seen
    )
    return min(back, default=NEVER)


def _finding(
    view: View, group: list[Quiet], limits: Thresholds, outages: device_down.Thresholds
) -> Finding:
    first, source = group[0]
    silence = view.now - source.heard
    names = words.some([device.name for device, _ in group])
    ports = [feed.port for _, each in group for feed in each.feeds.values()]
    return Finding(
        kind="monitoring_gap",
        severity=_severity(view, group, limits, outages),
        culprit=first,
        also=[device for device, _ in group[1:]],
        summary=f"No readings from {source.name} for {names}; no link is known to be down",
        action=f"Check the {source.name} collector and its connection to {names}. "
        "`fabricmon doctor` shows what it cannot reach.",
        began_at=source.heard,
        last_event_at=max(each.heard for _, each in group),
        evidence=[_last_heard(first, silence, limits)],
        inputs=[(port, None) for port in ports],
        clear_after=0,
        opens=not all(_is_booting(view, *each, limits) for each in group),
        victims=ports,
        ruled_out=("link_down",) if len(group) == 1 else ("link_down", "device_down"),
        suspects=[port for port in first.ports if port.peer and port.peer.state == "down"],
    )


def _nic_finding(view: View, nics: list[Port], limits: Thresholds) -> Finding:
    first = min(nics, key=lambda nic: (view.table.heard[nic.row], nic.id))
    heard = float(view.table.heard[first.row])
    return Finding(
        kind="monitoring_gap",
        severity="warning" if view.now - heard >= limits.warn_after else "info",
        culprit=first,
        also=[*nics],
        summary=f"No readings for {words.some(nics)}, though {first.device.name} still reports",
        action=f"Unless {first} was removed, excluded or moved on purpose, look in `dmesg` "
        f"and `lspci` on {first.device.name}: the NIC may have hung, or left the PCI bus.",
        began_at=heard,
        last_event_at=float(max(view.table.heard[nic.row] for nic in nics)),
        evidence=[_last_heard(first, view.now - heard, limits)],
        inputs=[(nic, None) for nic in nics],
        clear_after=0,
    )


def _last_heard(quiet: Device | Port, silence: float, limits: Thresholds) -> Evidence:
    text = f"the last reading was {format_duration(silence)} ago"
    return measure(quiet, None, round(silence), limits.warn_after, "seconds", text)


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "monitoring_gap",
            "watch",
            "A source has stopped reporting, so its ports are not monitored",
            inhibited_by=("link_down", "device_down"),
        ),
    ),
    needs=("state",),
    slow=True,
    also_takes=("device_down",),
)
