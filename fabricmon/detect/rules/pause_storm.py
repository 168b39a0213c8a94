"""A port that stops its link: with pause frames on Ethernet, by giving no credit on InfiniBand."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from fabricmon.detect import backpressure
from fabricmon.detect.finding import Finding
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.tracing import NOISE, Hold, Root, Trace
from fabricmon.detect.unwatched import suspects
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.counters import RECENT_SAMPLES
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.names import port_in_words
from fabricmon.fabric.ports import Device, Port
from fabricmon.model.settings import Seconds, Share
from fabricmon.util.group_by import group_by
from fabricmon.util.text import counted

# The subject that makes such a storm one fault, whichever links show it. Open alerts store it.
UNSEEN = "a source that nobody watches"
STORMS = ("pause_storm", "credit_stall", "pfc_deadlock")
_CAUSES = (*STORMS, "device_down")


class Thresholds(RuleSettings):
    share: Share = 0.9
    """The share of the time that a link must be held back. A tripped watchdog counts at once."""
    readings: Annotated[int, Field(ge=1, le=RECENT_SAMPLES)] = 2
    """How many readings in a row must show it. One alone may be a late poll."""
    clear_after: Seconds = 120
    """How long the share must stay under half of that."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    pressure = view.once(backpressure.acute, limits.share, limits.readings)
    if not (pressure.share >= limits.share / 2).any():
        return
    trace = Trace(view, pressure, NOISE)
    # Senders that wait for a receiver which still takes traffic are an incast, not a storm.
    roots = [root for root in trace.roots() if root.hold.strong and root.type != "full"]
    fading = [
        Root("host", hold)
        for hold in trace.holds
        if hold.holder and hold.holder.device.kind == "host"
        if not hold.strong and hold.share >= limits.share / 2
    ]
    blind = [root.hold for root in roots if root.type == "blind"]
    storms = _by_device(roots, "host") + _by_device(roots, "switch")
    storms += [(root, [root.hold]) for root in fading]
    if blind and not storms:
        storms, blind = _unseen(view, trace, blind), []
    seeds = [(root, hold) for root, holds in storms for hold in holds]
    # Between a source and victims that we can't trace to it lie switches that nobody watches.
    trace.find_victims(seeds + [(storms[0][0], hold) for hold in blind])
    for root, holds in storms:
        yield _finding(view, root, holds, limits)


def _by_device(roots: list[Root], source: str) -> list[tuple[Root, list[Hold]]]:
    """Group the roots by device, since a host or a switch that hangs stops many ports."""
    of_type = (root for root in roots if root.type == source)
    groups = group_by(of_type, lambda root: (root.source or root.hold.port).device)
    return [(group[0], [root.hold for root in group]) for group in groups.values()]


def _unseen(view: View, trace: Trace, blind: list[Hold]) -> list[tuple[Root, list[Hold]]]:
    found = [(each.nics[0], each.holds) for each in suspects(view, trace, blind)]
    storms = [(Root("blind", Hold(nic.peer, nic, 1, True, True, 0)), holds) for nic, holds in found]
    return storms or [(Root("blind", max(blind, key=lambda hold: hold.share)), blind)]


def _finding(view: View, root: Root, holds: list[Hold], limits: Thresholds) -> Finding:
    port, interval = root.hold.port, view.interval(root.hold.port)
    infiniband = any(end.link_layer == "infiniband" for end in port.ends)
    name = "Credit stall" if infiniband else "Pause storm"
    unnamed = root.type == "blind" and root.hold in holds
    culprit, text, action = _blame(root, holds)
    victims = [victim for victim in root.victims if victim not in port.ends]
    hosts = {victim.device for victim in victims if victim.device.kind == "host"}
    where = f" on {counted(len(hosts), 'host')}" if hosts else ""
    reach = f"; it blocks {counted(len(victims), 'port')}{where}"
    return Finding(
        kind="credit_stall" if infiniband else "pause_storm",
        severity="critical",
        culprit=culprit,
        also=[*(hold.port for hold in holds), *([UNSEEN] if unnamed else [])],
        vague=unnamed,
        summary=f"{name}: {text}{reach if victims else ''}",
        action=action,
        began_at=view.now - limits.readings * interval,
        evidence=[backpressure.evidence(view, hold, limits.share) for hold in holds[:8]]
        + root.path(),
        inputs=[item for hold in holds[:64] for item in backpressure.inputs(hold)],
        clear_after=limits.clear_after,
        opens=root.hold.strong,
        # The reading that shows what blocks the switch may still be on its way.
        wait=0 if root.type == "host" else 0.9 * interval,
        causes=[] if unnamed else [culprit, *_holders(root, holds)],
        victims=victims,
        ruled_out=_CAUSES if root.type == "host" else (),
    )


def _holders(root: Root, holds: list[Hold]) -> list[Port]:
    """Return the ports that stop their links. An inferred source is known by only one."""
    own = [root.hold] if root.type == "blind" else holds
    return [hold.holder for hold in own if hold.holder]


def _blame(root: Root, holds: list[Hold]) -> tuple[Port | Device, str, str]:
    holder, waiter = root.hold.holder, root.hold.waiter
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
            holder if len(holds) == 1 else holder.device,
            f"{holder.device.name} blocks {counted(len(holds), 'link')}, although nothing "
            "blocks the switch itself",
            f"Look at the buffers and queues of {holder.device.name}, starting with "
            f"{port_in_words(holder.name)}. If that port stays stuck, shut it and enable it again.",
        )
    action = (
        "On the switches, find the port where the blocking starts, and shut it. "
        "fabricmon can name that port if it monitors the switches."
    )
    if len(holds) == 1:
        return root.hold.port, f"{waiter} is blocked by {holder or 'its switch'}", action
    sides = [[hold.holder for hold in holds], [hold.waiter for hold in holds]]
    devices = Counter(end.device for side in sides for end in side if end)
    device, shared = devices.most_common(1)[0]
    text = f"{counted(len(holds), 'link')} are blocked by a device that is not monitored"
    return device if shared > 1 else root.hold.port, text, action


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
