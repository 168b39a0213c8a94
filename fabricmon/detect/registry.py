"""Every rule. A new one is a file in `rules/`, and a line here."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from fabricmon.detect.backpressure import EVENTS, FRAMES, IN, OUT, TIME, WAIT
from fabricmon.detect.finding import Finding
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
    subnet,
)
from fabricmon.detect.view import View
from fabricmon.fabric.health import optics
from fabricmon.fabric.health.limits import ERRORS, LinkLimits
from fabricmon.model.settings import Settings

PRESSURE = (*TIME[OUT], *TIME[IN], *FRAMES[OUT], *FRAMES[IN], *EVENTS, WAIT)


@dataclass(frozen=True)
class Rule:
    module: ModuleType
    # It is blind without any of these: signals, or `state`, `speed`, `peer` and `subnet`.
    needs: tuple[str, ...]
    slow: bool = False  # it looks at minutes of data, so it need not run at every reading
    also_takes: tuple[str, ...] = ()  # the thresholds of these other rules

    @property
    def name(self) -> str:
        return self.module.__name__.rpartition(".")[2]

    def run(self, view: View, settings: Settings) -> list[Finding]:
        own, *others = (getattr(settings, name) for name in (self.name, *self.also_takes))
        return list(self.module.find(view, own, *others)) if own.enabled else []


RULES = (
    Rule(device_down, ("state",)),
    Rule(link_flap, ("link_downs", "state")),
    Rule(link_down, ("state",)),
    Rule(link_degraded, ("speed", "pcie_lanes"), slow=True),
    Rule(link_errors, (*ERRORS, "fec_bit_errors", "raw_ber"), slow=True),
    Rule(optic_degraded, (optics.RX, optics.HEAT), slow=True),
    Rule(pause_storm, PRESSURE),
    Rule(pfc_deadlock, PRESSURE),
    Rule(congestion, (*PRESSURE, *congestion.DROPS, *congestion.RESENDS), slow=True),
    Rule(rail_asymmetry, (*PRESSURE, "tx_bytes"), slow=True, also_takes=("congestion",)),
    Rule(retries_exceeded, (retries_exceeded.SIGNAL,), slow=True),
    Rule(miscabled, ("peer",), slow=True),
    Rule(off_plan, ("peer",), slow=True),
    Rule(config_drift, ("state",), slow=True),
    Rule(subnet, ("subnet", "state")),
    Rule(duplicate_name, ("state",), slow=True),
    Rule(monitoring_gap, ("state",), slow=True),
)

if TYPE_CHECKING:
    AllThresholds = LinkLimits
else:
    _sections: dict[str, Any] = {
        rule.name: (
            rule.module.Thresholds,
            Field(default_factory=rule.module.Thresholds, description=rule.module.__doc__),
        )
        for rule in RULES
    }
    AllThresholds = create_model("AllThresholds", __base__=LinkLimits, **_sections)
