"""Group the stalls of a fabric into storms: one for each source, with its victims."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fabricmon.detect.backpressure import STILL
from fabricmon.detect.stalls import StallTrace
from fabricmon.detect.tracing import Hold, Root
from fabricmon.detect.unwatched import suspects
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array
from fabricmon.util.group_by import group_by


@dataclass(eq=False)
class Storm:
    trace: StallTrace
    root: Root
    holds: list[Hold]  # the source's, or those of its victims if the source is not watched

    @property
    def unnamed(self) -> bool:
        """Whether the source is neither watched nor inferred."""
        return self.root.type == "blind" and self.root.hold in self.holds

    @property
    def switch(self) -> Device | None:
        """The switch that is the source, where no single way out is known to be."""
        holder = self.root.hold.holder
        return holder.device if holder and self.root.type == "switch" else None

    @cached_property
    def victims(self) -> list[Port]:
        ends = self.root.hold.port.ends
        return [victim for victim in self.root.victims if victim not in ends]

    @cached_property
    def stalled(self) -> list[Hold]:
        """The links that show the stall. The source may be read too seldom to be among them."""
        if own := [hold for hold in self.holds if hold.strong]:
            return own
        return [hold for victim in self.victims if (hold := self.trace.hold(victim, OUT)).strong]

    def _of(self, values: Array) -> list[float]:
        return [values.item(hold.cell) for hold in self.stalled]

    @cached_property
    def began_at(self) -> float:
        return min(self._of(self.trace.view.stalls.began_at))

    @cached_property
    def seen_at(self) -> float:
        return max(self._of(self.trace.view.stalls.seen_at))

    @cached_property
    def seconds(self) -> float:
        """For how long traffic stood still."""
        return max(*map(self.trace.seconds, self.stalled), self.trace.longest_stall(self.victims))

    @cached_property
    def lasting(self) -> bool:
        """Whether it has filled several readings, and still goes on."""
        return any(self._of(self.trace.now.strong))

    @property
    def frozen(self) -> bool:
        return any(hold.frozen for hold in self.stalled)

    @cached_property
    def in_bursts(self) -> bool:
        view = self.trace.view
        longest = max(self.seconds, view.interval(self.stalled[0].port))
        gaps = self.seen_at - self.began_at > 2 * longest
        return gaps or any(self._of(view.stalls.recurred))

    @property
    def on_one_link(self) -> bool:
        """Whether the link that a switch holds back is itself at fault.

        It may instead wait for a way out that has stopped sending. InfiniBand would discard there.
        """
        if self.trace.discarded(self.root.hold):
            return self.unnamed or len(self.holds) == 1
        if len(self.holds) > 1 or not (self.switch and self.lasting):
            return False
        others = [port.row for port in self.switch.ports if port is not self.root.hold.holder]
        silent = self.trace.now.load[OUT, others] < STILL
        return not (silent & self.trace.view.up[others]).any()


def find_storms(trace: StallTrace) -> list[Storm]:
    roots = [root for root in trace.roots() if _is_a_source(trace, root)]
    roots = _without_lost_paths(trace, roots)
    blind = [root.hold for root in roots if root.type == "blind"]
    # A host or a switch that hangs stops many ports.
    by_device = group_by(
        (root for root in roots if root.type != "blind"),
        lambda root: (root.type, (root.source or root.hold.port).device),
    )
    storms = [Storm(trace, group[0], [root.hold for root in group]) for group in by_device.values()]
    storms.sort(key=lambda storm: storm.root.type != "host")
    if blind and not storms:
        storms, blind = _unseen(trace, blind), []
    seeds = [(storm.root, hold) for storm in storms for hold in storm.holds]
    # Between a source and victims that we can't trace to it lie switches that nobody watches.
    trace.find_victims(seeds + [(storms[0].root, hold) for hold in blind])
    return [storm for storm in storms if storm.stalled]


def _is_a_source(trace: StallTrace, root: Root) -> bool:
    if root.type == "stuck" and root.source:
        # Discards that are known to hold nobody back have another cause.
        switch = root.source.device
        rows = [port.row for port in switch.ports if trace.view.up[port.row]]
        return bool((trace.felt[IN, rows] | np.isnan(trace.now.share[IN, rows])).any())
    # Senders that wait for a receiver which still takes traffic are an incast.
    return root.type != "full"


def _without_lost_paths(trace: StallTrace, roots: list[Root]) -> list[Root]:
    """Leave out the switches at which the path to another source was most likely lost.

    The reading of the next hop may show only a part of a short stall, or none of it.
    """
    if any(root.hold.strong and root.type != "blind" for root in roots):
        roots = [root for root in roots if root.hold.strong or root.type != "switch"]
    doubtful = [
        root
        for root in roots
        if root.type == "switch"
        and not (trace.now.strong[root.hold.cell] or trace.discarded(root.hold))
    ]
    if not doubtful:
        return roots
    probe = Root("host", doubtful[0].hold)
    trace.find_victims([(probe, root.hold) for root in roots if root.type in ("host", "stuck")])
    lost = {root for root in doubtful if root.hold.waiter in probe.victims}
    return [root for root in roots if root not in lost]


def _unseen(trace: StallTrace, blind: list[Hold]) -> list[Storm]:
    """Return the storms whose sources lie behind switches that nobody watches."""
    worst = max(blind, key=lambda hold: (trace.discarded(hold), hold.share))
    inferred = [] if trace.discarded(worst) else suspects(trace.view, trace, blind)
    return [
        Storm(
            trace,
            Root("blind", Hold(each.nics[0].peer, each.nics[0], 1, True, True, 0)),
            each.holds,
        )
        for each in inferred
    ] or [Storm(trace, Root("blind", worst), blind)]
