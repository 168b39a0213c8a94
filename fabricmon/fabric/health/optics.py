"""The light, laser bias and temperature of each transceiver, against their limits."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.gauges import TrackedGauge
from fabricmon.fabric.health.limits import OpticLimits
from fabricmon.fabric.ports import UP, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.fabric.view import FabricView, median_known
from fabricmon.model.signals import DARK_DBM

RX, TX = "optic_rx_dbm", "optic_tx_dbm"
BIAS, HEAT = "optic_bias_amperes", "optic_temperature_celsius"
NO_LIGHT_DBM = -30.0  # a receiver in the dark reads this or less
SIMILAR_CELSIUS = 10.0  # bias rises with heat, which is no sign of age
# A symptom is listed until the value is this far on the right side of its limit.
HYSTERESIS = {RX: 0.5, TX: 0.5, BIAS: 0.0, HEAT: 2.0}

Reference = Literal["module", "default", "past", "other_lanes"]


class Symptom(NamedTuple):
    """A lane's value that is past a limit, or close to it."""

    signal: str
    lane: int | None
    value: float
    limit: float
    is_lower_limit: bool
    reference: Reference  # what the limit comes from

    @property
    def past_limit(self) -> bool:
        return self.value < self.limit if self.is_lower_limit else self.value > self.limit


def lanes_in_use(view: FabricView, signal: str) -> Array:
    """Return a signal's values by lane and port row, with NaN for the lanes that are not in use.

    A lane that was never lit belongs to the unused half of a split port. The lanes of a link
    that is down are left out too, and so are those that were last read while it was down.
    """
    in_use = view.up & ~np.isnan(view.lanes(signal, "usual"))
    if signal != HEAT:
        in_use &= ~view.once(_was_read_while_down)
    return np.where(in_use, view.lanes(signal), np.nan)


def _was_read_while_down(view: FabricView) -> Array:
    """Return the ports whose light was last read while their link was down.

    Devices read their modules seldom, and may repeat the old values under a new time. But a link
    cannot be up with no light on any lane.
    """
    table = view.table
    read_at = np.fmax.reduce(view.lanes(RX, "time"))
    came_up = np.where((table.state == UP) & (table.training_until > NEVER), table.since, NEVER)
    unlit = (table.state == UP) & (np.fmax.reduce(view.lanes(RX)) <= NO_LIGHT_DBM)
    outdated: Array = unlit | (read_at < came_up) | (table.state > UP)  # even if that is stale
    return outdated


def is_off_and_unused(
    fabric: Fabric, column: Column, rows: Array, times: Array, values: Array
) -> Array:
    """Return which new samples of a lane show only that it is not in use; see `lanes_in_use`."""
    gauge, table = fabric.gauges[column], fabric.table
    assert isinstance(gauge, TrackedGauge)
    unused: Array = np.isnan(gauge.usual[gauge.slots(rows)])
    for ends in (rows, table.peer[rows]):
        unused |= (table.state[ends] > UP) & (table.fresh_until[ends] >= times)
    unused &= gauge.is_off(values)
    return unused


def dimmest_light_dbm(view: FabricView) -> Array:
    dimmest: Array = np.fmin.reduce(view.once(lanes_in_use, RX), axis=0)
    return dimmest


def margin_db(view: FabricView) -> Array:
    """Return how far each port's dimmest lane lies above its module's low alarm."""
    margin: Array = dimmest_light_dbm(view) - view.gauge("optic_rx_low_alarm_dbm")
    return margin


def fade_db(view: FabricView) -> Array:
    """Return how far the light of each port's worst lane has fallen below its usual level."""
    fade: Array = np.fmax.reduce(view.lanes(RX, "usual") - view.once(lanes_in_use, RX), axis=0)
    return fade


def find_symptoms(view: FabricView, limits: OpticLimits) -> dict[Port, list[Symptom]]:
    """Return the symptoms of each port that has any, with those past their limit first."""
    symptoms: dict[Port, list[Symptom]] = defaultdict(list)
    for signal in filter(view.gauges, (RX, TX, BIAS, HEAT)):
        for port, symptom in _symptoms(view, signal, limits):
            symptoms[port].append(symptom)
    return {port: sorted(own, key=lambda s: not s.past_limit) for port, own in symptoms.items()}


def _symptoms(view: FabricView, signal: str, limits: OpticLimits) -> Iterator[tuple[Port, Symptom]]:
    """Yield the first limit that each lane is past, in both of its latest two readings."""
    value, previous = lanes_in_use(view, signal), view.lanes(signal, "previous")
    lanes = [gauge.column.index for gauge in view.gauges(signal)]
    unreported = ~np.isnan(value) & view.in_scope(view.table.training_until < view.now)
    slack = HYSTERESIS[signal]
    for reference, limit, is_lower in _limits(view, signal, value, limits):
        better = np.fmax(value, previous) if is_lower else np.fmin(value, previous)
        beyond = unreported & (better < limit + slack if is_lower else better > limit - slack)
        limit = np.broadcast_to(limit, value.shape)
        for lane, row in np.argwhere(beyond) if beyond.any() else ():
            at = lane, row
            symptom = Symptom(signal, lanes[lane], better[at], limit[at], is_lower, reference)
            unreported[at] = not symptom.past_limit
            for port in view.fabric.ports.at([row]):
                yield port, symptom


def _limits(
    view: FabricView, signal: str, value: Array, limits: OpticLimits
) -> Iterator[tuple[Reference, Array, bool]]:
    """Yield where each limit comes from, its values, and whether it is a lower one."""
    _, quantity, unit = signal.split("_")
    stated = defaultdict(list)
    for level, margin in limits.module_limits(quantity):
        stated[level.partition("_")[0]].append(
            view.gauge(f"optic_{quantity}_{level}_{unit}") + margin
        )
    highest = np.fmin.reduce(stated["high"])
    if signal == HEAT:
        yield "module", highest, False
        yield "default", np.where(np.isnan(highest), limits.hot_celsius, np.nan), False
    elif signal == BIAS:
        warmer = view.gauge(HEAT) - view.gauge(HEAT, "usual") > SIMILAR_CELSIUS
        yield "module", highest, False
        aged = view.lanes(signal, "usual") * (1 + limits.bias_rise)
        yield "past", np.where(warmer, np.nan, aged), False
    else:
        yield "module", np.fmax.reduce(stated["low"]), True
        yield "past", view.lanes(signal, "usual") - limits.fade_db, True
        lit = np.where(value > DARK_DBM, value, np.nan)
        yield "other_lanes", median_known(lit, axis=0) - limits.sibling_db, True
        yield "module", highest, False
