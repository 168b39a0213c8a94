"""What a check is given: a fabric that no longer changes, and what its ports counted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from fabricmon.detect.drift import Comparison, compare_settings
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health import speed
from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.health.port_limits import PortLimits
from fabricmon.fabric.plans.plan import Plan
from fabricmon.fabric.ports import DOWN_STATES, Device, Port
from fabricmon.fabric.rails import RailSettings
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.tiers import Tiers, find_tiers
from fabricmon.features.audit.usage import Usage

if TYPE_CHECKING:
    from fabricmon.features.audit.settings import AuditSettings


@dataclass
class Subject:
    fabric: Fabric
    now: float
    criteria: "AuditSettings"
    limits: PortLimits[LinkLimits]  # those of the alerts
    usage: Usage | None = None
    plan: Plan | None = None
    rail_settings: RailSettings = field(default_factory=RailSettings)
    unread: Sequence[str] = ()  # the parts of the input that failed or could not be read

    @cached_property
    def view(self) -> View:
        return View(self.fabric, self.now)

    @cached_property
    def speed_references(self) -> list[speed.Reference]:
        remember_for = self.limits.values(lambda rules: rules.link_degraded.remember_for)
        return speed.references(self.view, remember_for, strict=True)

    @cached_property
    def links(self) -> list[Port]:
        """One end of each link that is or was up."""
        table = self.fabric.table
        real = table.is_cable & ((table.peer > 0) | table.seen_up)
        return [port for port in self.view.ports(real) if words.near_end(port) is port]

    @cached_property
    def live_links(self) -> list[Port]:
        return [port for port in self.links if is_linked(self.fabric, port)]

    @cached_property
    def link_layers(self) -> set[str]:
        return {port.link_layer for port in self.fabric.ports if port.link_layer}

    @cached_property
    def tiers(self) -> Tiers:
        return find_tiers(self.fabric, self.criteria.leaves)

    @cached_property
    def settings(self) -> Comparison:
        return compare_settings(self.fabric)

    @cached_property
    def is_one_switch(self) -> bool:
        levels = self.tiers.levels
        alone = len(levels) == 1 and len(levels[0]) == 1 and levels[0][0].observed
        return alone and all(port.peer for port in self.live_links)

    def is_fresh(self, port: Port) -> bool:
        """Return whether either end of the link is still being reported."""
        return any(self.view.fresh[end.row] for end in port.ends)

    def must_be_watched(self, device: Device) -> bool:
        return self.criteria.watched != ("switches" if device.kind == "host" else "hosts")


def is_linked(fabric: Fabric, port: Port) -> bool:
    far, is_cable = port.peer or port, fabric.table.is_cable
    dark = port.state in DOWN_STATES or far.state in DOWN_STATES
    return not dark and bool(is_cable[port.row] and is_cable[far.row])
