"""What the site says its fabrics should be: their plans, port locations and settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from fabricmon.fabric.intent import Intent
from fabricmon.fabric.plans.loader import read_plan
from fabricmon.fabric.plans.locations import apply_locations, read_locations
from fabricmon.fabric.plans.matching import mark_planned, match_plan
from fabricmon.fabric.plans.plan import Location, Plan
from fabricmon.fabric.plans.presumed import PlannedPeers
from fabricmon.fabric.plans.spelling import LooseFinder
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit.settings import AuditSettings, TopologySettings

T = TypeVar("T")
EVERY_FABRIC = ""


@dataclass(frozen=True)
class SiteIntent:
    criteria: AuditSettings
    plans: dict[str, Plan] = field(default_factory=dict)  # by fabric
    locations: dict[str, list[Location]] = field(default_factory=dict)

    @cached_property
    def peers(self) -> PlannedPeers:
        return PlannedPeers(self.plan_for)

    def plan_for(self, fabric: str) -> Plan | None:
        return self.plans.get(fabric) or self.plans.get(EVERY_FABRIC)

    def apply(self, fabric: Fabric) -> None:
        """Set the fabric's intent. Call it again whenever its ports or cabling change."""
        finder, plan = LooseFinder(fabric.ports), self.plan_for(fabric.name)
        ignore = self.criteria.cabling_plan.ignore
        cabling = match_plan(fabric, finder, plan.links, ignore) if plan else None
        fabric.intent = Intent(cabling, self.criteria.lossless_config.declared())
        mark_planned(fabric, cabling)
        locations = self.locations.get(fabric.name) or self.locations.get(EVERY_FABRIC, [])
        unknown = set(apply_locations(fabric, finder, (plan.locations if plan else []) + locations))
        fabric.intent.unplaced = [each.place for each in locations if each.place in unknown]


def read_site(topology: TopologySettings, criteria: AuditSettings) -> SiteIntent:
    plans = _by_fabric(topology.plan, read_plan)
    return SiteIntent(criteria, plans, _by_fabric(topology.locations, read_locations))


def _by_fabric(paths: Path | dict[str, Path] | None, read: Callable[[Path], T]) -> dict[str, T]:
    named = {EVERY_FABRIC: paths} if isinstance(paths, Path) else paths or {}
    return {fabric: read(path) for fabric, path in named.items()}
