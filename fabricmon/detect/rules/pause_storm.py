"""A port that stops its link: with pause frames on Ethernet, by giving no credit on InfiniBand."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from fabricmon.detect import backpressure, stalls
from fabricmon.detect.finding import Finding
from fabricmon.detect.onsets import TOGETHER_SECONDS, runs
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.stall_log import RECURS_WITHIN
from fabricmon.detect.storms import Storm, find_storms
from fabricmon.detect.tracing import Pressure, Root
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.totals import RECENT_SAMPLES
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import IN
from fabricmon.fabric.names import port_in_words
from fabricmon.fabric.ports import Device, Port
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import Seconds, Share
from fabricmon.util.text import counted

# The subject that makes such a storm one fault, whichever links show it. Open alerts store it.
UNSEEN = "a source that nobody watches"
STORMS = ("pause_storm", "credit_stall", "pfc_deadlock")
_CAUSES = (*STORMS, "device_down")
BURST_SECONDS = 60.0  # a stall that is over this soon is likely to come back
FABRIC_WIDE_HOSTS = 10  # so many hosts do not stop receiving together by chance
_NAMES = {"pause_storm": "Pause storm", "credit_stall": "Credit stall"}


class Thresholds(RuleSettings):
    share: Share = 0.9
    """The share of the time that a link must be held back. A tripped watchdog counts at once."""
    readings: Annotated[int, Field(ge=1, le=RECENT_SAMPLES)] = 2
    """How many readings in a row must show it. One is enough if next to nothing was sent."""
    clear_after: Seconds = 120
    """How long the share must stay under half of that."""
    bursts_clear_after: Seconds = 1200
    """The same for a storm that came in bursts, or lasted under a minute."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    now = view.once(backpressure.acute, limits.share, limits.readings)
    stalls.note_stalls(view, now, limits.share)
    yield from _fading(view, now, limits)
    if now.strong.any() or view.now - view.stalls.seen_at.max() <= stalls.traced_for(view):
        for group in _by_cause(view, find_storms(stalls.StallTrace(view, now))):
            if current := [storm for storm in group if not _is_over(view, storm, limits)]:
                finding = _finding(view, max(current, key=lambda storm: storm.lasting), limits)
                yield _fabric_wide(finding, group) if len(group) > 1 else finding


def _by_cause(view: View, storms: list[Storm]) -> Iterator[list[Storm]]:
    """Yield each storm alone, except those of many hosts that began together."""
    yield from ([storm] for storm in storms if storm.root.type != "host")
    wide_at = view.stalls.fabric_wide_at
    at_hosts = (storm for storm in storms if storm.root.type == "host")
    for run in runs(at_hosts, lambda storm: storm.began_at, TOGETHER_SECONDS):
        if len(run) >= FABRIC_WIDE_HOSTS:
            for hold in (hold for storm in run for hold in storm.holds):
                wide_at[hold.cell] = view.now
            yield run
            continue
        # Ended storms leave the trace one by one, and the last few are no news.
        yield from ([s] for s in run if s.lasting or s.seen_at > wide_at[s.root.hold.cell])


def _is_over(view: View, storm: Storm, limits: Thresholds) -> bool:
    """Return whether a long storm has ended. The time that it must stay away starts now."""
    if storm.root.type != "host" or storm.lasting or storm.in_bursts:
        return False
    interval = view.interval(storm.root.hold.port)
    return storm.seconds >= max(BURST_SECONDS, (limits.readings + 1) * interval)


def _fabric_wide(finding: Finding, storms: list[Storm]) -> Finding:
    """Widen the finding of one host's storm to all of these."""
    holds = [hold for storm in storms for hold in storm.holds]
    nics = [hold.port for hold in holds]
    hosts = words.some([storm.root.hold.port.device.name for storm in storms])
    return replace(
        finding,
        culprit=nics[0],
        also=[*nics],
        interchangeable=True,
        vague=not any(storm.lasting for storm in storms),  # fewer hosts show it as it ebbs
        summary=f"{_NAMES[finding.kind]} across the fabric: {len(nics):,} NICs on "
        f"{len(storms):,} hosts stopped receiving together ({hosts})",
        action="Look for what these hosts share before you reset any NIC: a job that has just "
        "started, or a change of driver, firmware or config that is being rolled out.",
        began_at=min(storm.began_at for storm in storms),
        inputs=[item for hold in holds[:64] for item in backpressure.inputs(hold)],
        causes=[*nics],
        victims=[victim for storm in storms for victim in storm.victims],
    )


def _fading(view: View, now: Pressure, limits: Thresholds) -> Iterator[Finding]:
    """Keep the alert of a NIC open while it holds its link back for half as long."""
    fading = (now.share[IN] >= limits.share / 2) & ~now.strong[IN] & view.table.on_host & view.up
    for nic in view.ports(fading):
        yield Finding(
            kind=_kind(nic),
            severity="critical",
            culprit=nic,
            summary=f"{nic} holds its link back",
            action="",
            began_at=view.now,
            inputs=[],
            clear_after=limits.clear_after,
            opens=False,
            ruled_out=_CAUSES,
        )


def _kind(port: Port) -> str:
    infiniband = any(end.link_layer == "infiniband" for end in port.ends)
    return "credit_stall" if infiniband else "pause_storm"


def _finding(view: View, storm: Storm, limits: Thresholds) -> Finding:
    root, holds, trace = storm.root, storm.holds, storm.trace
    kind, interval = _kind(root.hold.port), view.interval(root.hold.port)
    culprit, text, action = _blame(storm)
    at_a_nic = root.type == "host"
    certain = (at_a_nic or storm.frozen) and (storm.in_bursts or storm.seconds >= stalls.SHORTEST)
    may_return = storm.in_bursts or storm.seconds < BURST_SECONDS
    # Without traffic counters, a stall is not logged until it has filled several readings.
    filled = limits.readings * interval if storm.lasting and storm.seconds >= interval / 2 else 0
    # Only a NIC that pauses shows its fault while nobody sends to it.
    under_load = backpressure.under_load(view, root.hold)._replace(patience=RECURS_WITHIN)
    # An inferred source is known by only one port.
    own = [root.hold] if root.type == "blind" else holds
    sources = filter(None, (Root(root.type, hold).source for hold in own))
    return Finding(
        kind=kind,
        severity="critical" if storm.lasting or certain else "warning",
        culprit=culprit,
        also=[
            *(hold.port for hold in holds),
            *([storm.switch] if storm.switch else []),
            *([UNSEEN] if storm.unnamed else []),
        ],
        vague=storm.unnamed,
        summary=f"{_NAMES[kind]}{_length(storm)}: {text}{_reach(storm)}",
        action=action,
        began_at=min(storm.began_at, storm.seen_at - filled),
        last_event_at=None if storm.lasting else storm.seen_at,
        evidence=[
            backpressure.evidence(view, hold, limits.share)
            if trace.now.strong[hold.cell]
            else trace.evidence(hold)
            for hold in holds[:8]
        ]
        + root.path(),
        inputs=[item for hold in holds[:64] for item in backpressure.inputs(hold)],
        clear_after=max(limits.clear_after, limits.bursts_clear_after if may_return else 0),
        proof=None if at_a_nic and kind == "pause_storm" else under_load,
        opens=not storm.switch or trace.has_been_read(storm.switch, storm.began_at + interval),
        # The reading that shows what blocks the switch, or that the link was lost, may still come.
        wait=0 if at_a_nic and storm.lasting else 0.9 * interval,
        causes=[] if storm.unnamed else [culprit, *sources],
        victims=storm.victims,
        ruled_out=_CAUSES if root.type in ("host", "stuck") else (),
    )


def _length(storm: Storm) -> str:
    if storm.in_bursts:
        return " in bursts"
    if storm.lasting or storm.seconds < stalls.TRACE_SECONDS:
        return ""
    return f" of {format_duration(storm.seconds)}"


def _reach(storm: Storm) -> str:
    hosts = {victim.device for victim in storm.victims if victim.device.kind == "host"}
    where = f" on {counted(len(hosts), 'host')}" if hosts else ""
    return f"; it blocks {counted(len(storm.victims), 'port')}{where}" if storm.victims else ""


def _blame(storm: Storm) -> tuple[Port | Device, str, str]:
    root, holds, one_link = storm.root, storm.holds, storm.on_one_link
    holder, waiter = root.hold.holder, root.hold.waiter
    if waiter and root.type == "stuck":
        return (
            waiter,
            f"{waiter} has stopped sending, although nothing holds it back",
            f"Shut {words.located(waiter)} and enable it again. If it stops again, move its cable "
            f"to another port of {waiter.device.name}.",
        )
    if holder and root.type == "host" and len(holds) > 1:
        host = holder.device
        switch_ports = [words.located(hold.waiter) for hold in holds if hold.waiter]
        return (
            root.hold.port if host.nameless else host,
            f"{host.name} has stopped receiving on {len(holds)} NICs",
            f"Drain {host.name} and restart it. To unblock the fabric at once, shut "
            f"{words.some(switch_ports, most=16) or 'its switch ports'}.",
        )
    if holder and holder.device.kind == "host":
        sure = "has stopped" if root.type == "host" else "seems to have stopped"
        switch_port = words.located(waiter) if waiter else "its switch port"
        return (
            root.hold.port,
            f"{holder} {sure} receiving",
            f"Drain {holder.device.name}, and reset the NIC {holder.name} or restart the host. To "
            f"unblock the fabric at once, shut {switch_port}.",
        )
    if holder and root.type == "switch":
        return (
            holder if one_link else holder.device,
            f"{holder.device.name} blocks {counted(len(holds), 'link')}, although nothing "
            "blocks the switch itself",
            f"Look at the buffers and queues of {holder.device.name}, starting with "
            f"{port_in_words(holder.name)}. If that port stays stuck, shut it and enable it again.",
        )
    action = (
        "On the switches, find the port where the blocking starts, and shut it. "
        "fabricmon can name that port if it monitors the switches."
    )
    if one_link or len(holds) == 1:
        culprit = holder.device if holder and not one_link else root.hold.port
        return culprit, f"{waiter} is blocked by {holder or 'its switch'}", action
    holders = Counter(hold.holder.device for hold in holds if hold.holder)
    waiters = Counter(hold.waiter.device for hold in holds if hold.waiter)
    device, shared = (holders or waiters).most_common(1)[0]
    text = f"{counted(len(holds), 'link')} are blocked by a device that is not monitored"
    return device if shared > 1 or holders else root.hold.port, text, action


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "pause_storm",
            "pressure",
            "One port stops its traffic with pause frames",
            inhibited_by=_CAUSES,
            relapse_seconds=600,
            drains=True,
        ),
        Kind(
            "credit_stall",
            "pressure",
            "One InfiniBand port stops its traffic by giving no credit",
            inhibited_by=_CAUSES,
            relapse_seconds=600,
            drains=True,
        ),
    ),
    needs=backpressure.SIGNALS,
)
