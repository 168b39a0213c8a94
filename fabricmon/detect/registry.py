"""The list of rules, and the table of kinds that they declare.

A new rule is a file in `rules/` that ends with its `RULE`, and an entry in `RULES` here.
"""

from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from fabricmon.detect.alert import SEVERITY_ORDER, Severity
from fabricmon.detect.rules import (
    config_drift,
    congestion,
    device_down,
    duplicate_name,
    link_degraded,
    link_down,
    link_errors,
    link_flap,
    miscabled,
    monitoring_gap,
    off_plan,
    optic_degraded,
    pause_storm,
    pfc_deadlock,
    rail_asymmetry,
    retries_exceeded,
    silent_drops,
    subnet,
)
from fabricmon.fabric.health.limits import LinkLimits

# Within a family of kinds, the one that says most about the cause comes first.
RULES = (
    device_down.RULE,
    link_flap.RULE,
    link_down.RULE,
    link_degraded.RULE,
    optic_degraded.RULE,
    link_errors.RULE,
    silent_drops.RULE,
    pfc_deadlock.RULE,
    pause_storm.RULE,
    rail_asymmetry.RULE,
    congestion.RULE,
    retries_exceeded.RULE,
    miscabled.RULE,
    off_plan.RULE,
    subnet.RULE,
    config_drift.RULE,
    duplicate_name.RULE,
    monitoring_gap.RULE,
)
KINDS = {kind.name: kind for rule in RULES for kind in rule.kinds}
_PRECEDENCE = {name: -position for position, name in enumerate(KINDS)}

if TYPE_CHECKING:
    AllThresholds = LinkLimits
else:
    _sections: dict[str, Any] = {
        rule.name: (
            rule.thresholds,
            Field(default_factory=rule.thresholds, description=rule.description),
        )
        for rule in RULES
    }
    AllThresholds = create_model("AllThresholds", __base__=LinkLimits, **_sections)


def check_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"no such kind of alert; expected one of {', '.join(KINDS)}")
    return kind


def rank(severity: Severity, kind: str) -> tuple[int, int]:
    """Order the findings about one fault. The highest gives the alert its words."""
    return SEVERITY_ORDER[severity], _PRECEDENCE.get(kind, 0)
