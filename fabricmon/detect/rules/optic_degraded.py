"""A transceiver whose light, laser bias or heat is out of line, before it loses frames."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fabricmon.detect.finding import Finding, RuleSettings, measure
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.ports import Port
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known
from fabricmon.model.settings import Seconds
from fabricmon.model.signals import DARK_DBM, SIGNALS

RX, TX = "optic_rx_dbm", "optic_tx_dbm"
BIAS, HEAT = "optic_bias_amperes", "optic_temperature_celsius"
SIMILAR_CELSIUS = 10.0  # bias rises with heat, which is no sign of age
# An open alert stays until the value is this far on the right side of its limit.
HYSTERESIS = {RX: 0.5, TX: 0.5, BIAS: 0.0, HEAT: 2.0}
_NOUNS = {RX: "received light", TX: "sent light", BIAS: "laser bias", HEAT: "temperature"}

Positive = Annotated[float, Field(gt=0)]


class Thresholds(RuleSettings):
    alarm_margin_db: Annotated[float, Field(ge=0)] = 2
    """How close received light may come to the module's own low alarm."""
    fade_db: Positive = 2
    """How far a lane may fall below its own past."""
    sibling_db: Positive = 3
    """How far a lane may lie below the module's other lanes."""
    bias_rise: Positive = 0.2
    """The rise in bias over its own past, at a similar temperature, that shows an ageing laser."""
    hot_celsius: Positive = 70
    """The limit for a module that states none."""
    clear_after: Seconds = 600
    """How long the module must be within its limits."""


@dataclass(frozen=True)
class Symptom:
    signal: str
    lane: int | None
    value: float
    limit: float
    against: str
    low: bool

    @property
    def passed(self) -> bool:
        """False while it only lies within the hysteresis."""
        return self.value < self.limit if self.low else self.value > self.limit

    def __str__(self) -> str:
        scale, unit = {BIAS: (1e3, "mA"), HEAT: (1, "°C")}.get(self.signal, (1, "dBm"))
        lane = f" on lane {self.lane}" if self.lane else ""
        return (
            f"{_NOUNS[self.signal]}{lane} is {self.value * scale:.1f} {unit}, against a limit of "
            f"{self.limit * scale:.1f} from {self.against}"
        )


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    symptoms: dict[Port, list[Symptom]] = defaultdict(list)
    for signal in (RX, TX, BIAS, HEAT):
        if view.gauges(signal):
            for port, symptom in _symptoms(view, signal, limits):
                symptoms[port].append(symptom)
    for port, own in symptoms.items():
        own.sort(key=lambda symptom: not symptom.passed)
        far = symptoms.get(port.peer, []) if port.peer else []
        culprit, action = _advice(view, port, own, far)
        yield Finding(
            kind="optic_degraded",
            severity="warning",
            culprit=culprit,
            summary=f"Optic at {port}: {own[0]}",
            action=action,
            began_at=view.now,
            evidence=[
                measure(port, s.signal, s.value, s.limit, SIGNALS[s.signal].unit, str(s))
                for s in own
            ],
            rests_on=[(port, own[0].signal)],
            clear_after=limits.clear_after,
            opens=own[0].passed,
        )


def _symptoms(view: View, signal: str, limits: Thresholds) -> Iterator[tuple[Port, Symptom]]:
    """Each lane's first reason, where the latest two readings both show it."""
    value, previous, usual = (view.lanes(signal, f) for f in ("value", "previous", "usual"))
    lanes = [gauge.column.index for gauge in view.gauges(signal)]
    # A lane that was never lit belongs to an unused half of a split port. A dark link is down.
    open_lanes = ~np.isnan(usual) & view.up & (view.table.training_until < view.now)
    for against, limit, low in _limits(view, signal, value, usual, limits):
        slack = HYSTERESIS[signal]
        if low:
            beyond = open_lanes & (np.fmax(value, previous) < limit + slack)
        else:
            beyond = open_lanes & (np.fmin(value, previous) > limit - slack)
        limit = np.broadcast_to(limit, value.shape)
        for lane, row in np.argwhere(beyond) if beyond.any() else ():
            steady = max if low else min
            seen = steady(value[lane, row], previous[lane, row])
            symptom = Symptom(signal, lanes[lane], seen, limit[lane, row], against, low)
            open_lanes[lane, row] = not symptom.passed
            for port in view.fabric.ports.at([row]):
                yield port, symptom


def _limits(
    view: View, signal: str, value: Array, usual: Array, limits: Thresholds
) -> Iterator[tuple[str, Array, bool]]:
    """What each limit comes from, its values, and whether it is a lower one."""
    quantity, _, unit = signal.rpartition("_")

    def stated(level: str) -> Array:
        return view.gauge(f"{quantity}_{level}_{unit}")

    highest = np.fmin(stated("high_warning"), stated("high_alarm"))
    if signal == HEAT:
        yield "the module", highest, False
        yield "the default", np.where(np.isnan(highest), limits.hot_celsius, np.nan), False
    elif signal == BIAS:
        warmer = view.gauge(HEAT) - view.gauge(HEAT, "usual") > SIMILAR_CELSIUS
        yield "the module", highest, False
        yield "its own past", np.where(warmer, np.nan, usual * (1 + limits.bias_rise)), False
    else:
        margin = limits.alarm_margin_db if signal == RX else 0
        yield "the module", np.fmax(stated("low_alarm") + margin, stated("low_warning")), True
        yield "its own past", usual - limits.fade_db, True
        lit = np.where(value > DARK_DBM, value, np.nan)
        yield "the other lanes", median_known(lit, axis=0) - limits.sibling_db, True
        yield "the module", stated("high_alarm"), False


def _advice(view: View, port: Port, own: list[Symptom], far: list[Symptom]) -> tuple[Port, str]:
    """From the light at both ends: which end to go to, and whether to clean, reseat or replace."""

    def shows(symptoms: list[Symptom], *signals: str) -> bool:
        return any(each.signal in signals and each.passed for each in symptoms)

    here, peer = words.located(port), port.peer
    if shows(own, HEAT):
        return (
            port,
            f"Check the airflow and fans around {here}. If they are sound, replace the module.",
        )
    if shows(own, TX, BIAS):
        return port, f"Replace the module at {here}: its laser is failing."
    if peer and shows(far, TX, BIAS):
        return peer, f"Replace the module at {words.located(peer)}: its laser is failing."
    if not own[0].low:
        return port, f"Too much light reaches {here}. Check that the module suits this length."
    if shows(far, RX):
        return port, (
            f"Replace the fibre between {words.both_ends(port)}: light is low both ways, "
            "so it is bent or damaged."
        )
    unseen = "" if peer and view.knows(peer, TX) else " The far laser's power is not being read."
    far_end = f", then at {words.located(peer)}" if peer else ", then at the far end"
    return port, (
        f"Clean and reseat the connector at {here}{far_end}: light is lost on the way in only. "
        f"If it stays low, replace the fibre.{unseen}"
    )
