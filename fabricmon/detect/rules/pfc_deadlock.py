"""Switches that block each other in a cycle, with no host as the cause."""

from collections import defaultdict
from collections.abc import Iterator

from fabricmon.detect import backpressure
from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.tracing import NOISE, Hold, Root, Trace
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.count.totals import RECENT_SAMPLES
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import OUT
from fabricmon.fabric.ports import Device
from fabricmon.model.settings import Seconds, Share

# For each switch, the switches that block it.
Graph = dict[Device, dict[Device, Hold]]


class Thresholds(RuleSettings):
    share: Share = 0.9
    """The share of the time that each link of the cycle is held back, three readings in a row."""
    clear_after: Seconds = 120
    """How long the cycle must stay broken."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    pressure = view.once(backpressure.acute, limits.share, RECENT_SAMPLES)
    if (pressure.frozen[OUT] & ~view.table.on_host & ~view.far(view.table.on_host)).sum() < 2:
        return
    trace = Trace(view, pressure, NOISE)
    # Port counters don't say which way in feeds which way out. So a switch with a stuck host on
    # it has a simpler explanation, and so has a cycle of two while any host is stuck.
    at_the_edge = view.to_host[OUT] | (view.table.peer == 0)
    excused = {
        hold.waiter.device
        for hold in trace.holds((pressure.share >= limits.share) & at_the_edge)
        if hold.waiter
    }
    graph: Graph = defaultdict(dict)
    for hold in trace.holds(pressure.frozen & ~view.table.on_host):
        switch = hold.waiter and hold.waiter.device
        if hold.holder and switch and switch not in excused:
            graph[switch].setdefault(hold.holder.device, hold)
    while cycle := _cycle(graph, shortest=3 if excused else 2):
        root = Root("switch", cycle[0])
        trace.find_victims([(root, hold) for hold in cycle])
        for victim in root.victims:
            graph.pop(victim.device, None)
        yield _finding(view, root, cycle, limits)


def _cycle(graph: Graph, shortest: int) -> list[Hold]:
    """Find a cycle, depth first. Traffic never returns over its own link, so no cycle does."""
    done: set[Device] = set()
    for start in sorted(graph, key=lambda device: device.name):
        path, holds, choices = [start], list[Hold](), [iter(graph[start].items())]
        while path and start not in done:
            device, hold = next(choices[-1], (None, None))
            if device is None or hold is None:
                done.add(path.pop())
                choices.pop()
                del holds[-1:]
            elif device in path:
                cycle = [*holds[path.index(device) :], hold]
                if len(cycle) >= shortest and cycle[0].waiter is not hold.holder:
                    return cycle
            elif device in graph and device not in done:
                path.append(device)
                holds.append(hold)
                choices.append(iter(graph[device].items()))
    return []


def _finding(view: View, root: Root, cycle: list[Hold], limits: Thresholds) -> Finding:
    ports = [hold.port for hold in cycle]
    hops = [end for hold in cycle for end in (hold.waiter, hold.holder) if end]
    around = " → ".join(hop.device.name for hop in (*hops[::2], hops[0]))
    return Finding(
        kind="pfc_deadlock",
        severity="critical",
        culprit=ports[0],
        also=[*ports],
        interchangeable=True,
        summary=f"Suspected deadlock: {around} block each other, and no host is the cause",
        action=f"Break the cycle: shut and enable {words.located(ports[0])}. Then find the "
        "routing loop or flooding that caused it.",
        began_at=view.now - RECENT_SAMPLES * view.interval(ports[0]),
        evidence=[
            *(backpressure.evidence(view, hold, limits.share) for hold in cycle[:8]),
            Evidence(type="path", text=f"The cycle: {around}", path=[hop.place for hop in hops]),
        ],
        inputs=[item for hold in cycle for item in backpressure.inputs(hold)],
        clear_after=limits.clear_after,
        causes=hops,
        victims=[victim for victim in root.victims if victim not in hops],
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "pfc_deadlock",
            "deadlock",
            "Switches block each other in a cycle",
            relapse_seconds=600,
        ),
    ),
    needs=backpressure.SIGNALS,
)
