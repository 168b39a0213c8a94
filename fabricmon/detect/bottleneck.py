"""Lasting back-pressure with one source: its limits, and how it becomes a finding."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from fabricmon.detect import backpressure, paths
from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.tracing import FULL, Root
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTES_KEPT
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.health.traffic import IN
from fabricmon.fabric.ports import Device, Port
from fabricmon.model.settings import Seconds, Share

# These explain losses and uneven traffic, but not back-pressure that is traced to its source.
_EXPLAIN_TRAFFIC = ("link_flap", "rail_asymmetry", "congestion")
INHIBITED_BY = (
    *("pause_storm", "credit_stall", "pfc_deadlock"),
    *("device_down", "link_down", "link_degraded", "link_errors", "miscabled"),
    *_EXPLAIN_TRAFFIC,
)
WINDOW_FACTOR = 1.25  # a pause between two steps of a job does not restart the clock
INTERMITTENT_FACTOR = 4

Lasting = Annotated[Seconds, Field(ge=1, le=600)]


class ChronicSettings(RuleSettings):
    share: Share = 0.05
    """The share of the time that a link is paused or waits for credit."""
    lasting: Lasting = 240
    """For how long. A checkpoint's incast is over sooner."""
    outlier_factor: Annotated[float, Field(gt=1)] = 5
    """A NIC, host or leaf so many times worse than comparable ones is a `rail_asymmetry`."""
    clear_after: Seconds = 300
    """How long the share must stay under half of the limit, under load. An idle link gets 4 h."""

    @property
    def window(self) -> float:
        return self.lasting * WINDOW_FACTOR

    @property
    def least_seconds(self) -> float:
        """How long a link must be held back in the window, where other signs point at a fault."""
        return self.share * self.lasting / 2


@dataclass
class Bottleneck:
    """Lasting back-pressure with one source, or with many that are alike.

    A `nic`, `host` or `leaf` is worse than comparable ones.
    A `link` has nothing to be compared with, and in `widespread` congestion nothing stands out.
    """

    shape: Literal["nic", "host", "leaf", "link", "widespread"]
    culprit: Port | Device
    roots: list[Root]
    opens: bool = True
    intermittent: bool = False  # it has not lasted, and may be back after a calm spell
    suspects: list[Port] = field(default_factory=list)  # the source, where it is only inferred
    since: float | None = None  # when it was first found, if other congestion began at another time

    def finding(
        self, view: View, limits: ChronicSettings, kind: str, summary: str, action: str
    ) -> Finding:
        holds = [root.hold for root in self.roots]
        ports = [root.source if root.type == "full" else root.hold.port for root in self.roots]
        own = {end for port in self.suspects or ports if port for end in port.ends}
        victims = [port for root in self.roots for port in root.victims if port not in own]
        at_host = all(root.type == "host" for root in self.roots)
        switches = {end.device for end in own if end.device.kind != "host"}
        # A switch that has lost capacity on one uplink is congested on the others.
        nearby = [] if at_host else [p for s in switches for p in s.ports if is_trunk(p)]
        if self.roots[0].type == "blind":
            nearby += _slower_nics(view, holds[0].port)
        began_at = (self.since or view.now) - limits.lasting
        if self.shape == "nic":  # it may have been found sooner
            began_at = backpressure.held_since(view, holds[0], limits.lasting)
        return Finding(
            kind=kind,
            severity="warning",
            culprit=self.culprit,
            also=[*self.suspects, *filter(None, ports)],
            interchangeable=self.shape == "widespread",
            summary=summary,
            action=action,
            began_at=began_at,
            evidence=[_evidence(view, root, limits) for root in self.roots[:8]]
            + self.roots[0].path(),
            inputs=[item for hold in holds[:64] for item in backpressure.inputs(hold)],
            clear_after=limits.clear_after * (INTERMITTENT_FACTOR if self.intermittent else 1),
            proof=backpressure.under_load(view, holds[0]),
            opens=self.opens,
            wait=30,  # the neighbours that change its shape reach the limit a reading later
            causes=self._causes(),
            victims=victims,
            ruled_out=_EXPLAIN_TRAFFIC,
            suspects=nearby,
        )

    def _causes(self) -> list[Port | Device]:
        """Return where the back-pressure starts. Behind unwatched switches, ports only wait."""
        ends = (root.source for root in self.roots if root.type != "blind")
        ports = self.suspects or at_fault(filter(None, ends), self.shape == "widespread")
        whole = isinstance(self.culprit, Device) and (ports or self.shape == "leaf")
        return [self.culprit, *ports] if whole else [*ports]


def at_fault(ports: Iterable[Port], widespread: bool) -> list[Port]:
    """Return the congested ports that are causes. No host is one where the whole fabric suffers."""
    return [port for port in ports if not (widespread and port.device.kind == "host")]


def _slower_nics(view: View, port: Port) -> list[Port]:
    """Return the busy NICs on slower links that the port may send to. It would wait for them."""
    busy = view.once(backpressure.load, MINUTES_KEPT)[IN] >= backpressure.IN_USE
    slower = view.table.on_host & view.up & busy & (view.speed_bps < view.speed_bps[port.row])
    return [nic for nic in view.ports(slower) if paths.may_carry(view, nic, [port])]


def is_trunk(port: Port) -> bool:
    return port.peer is not None and port.peer.device.kind != "host"


def _evidence(view: View, root: Root, limits: ChronicSettings) -> Evidence:
    hold = root.hold
    if root.type == "full" and hold.waiter:
        text = f"sends at {hold.load:.0%} of the line rate, while the links that feed it wait"
        return measure(hold.waiter, "tx_bytes", hold.load, FULL, "ratio", text)
    return backpressure.evidence(view, hold, limits.share)
