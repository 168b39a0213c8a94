"""Optics that fade. Each gets worse over two minutes, and none loses frames yet."""

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.faults.fault import FaultInstance, FaultSite, SimulatedFault
from fabricmon.features.demo.simulator.wiring import LANES

_ONSET_SECONDS = 120


def _dirty_connector(site: FaultSite) -> FaultInstance:
    lane, loss = site.random.integers(LANES), site.random.uniform(5, 7.5)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.light_lost[site.port, lane] = loss * age.ramp(_ONSET_SECONDS)

    return FaultInstance(effect, site.link)


def _bent_fibre(site: FaultSite) -> FaultInstance:
    loss = site.random.uniform(5, 7) + site.random.uniform(-0.4, 0.4, (2, LANES))

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.light_lost[site.link] = loss * age.ramp(_ONSET_SECONDS)

    return FaultInstance(effect, site.link)


def _ageing_laser(site: FaultSite) -> FaultInstance:
    lane = site.random.integers(LANES)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.laser_wear[site.port, lane] = age.ramp(_ONSET_SECONDS)

    return FaultInstance(effect, site.link)


def _hot_module(site: FaultSite) -> FaultInstance:
    ports, heat = site.wiring.module_ports(site.port), site.random.uniform(30, 34)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.heat[ports] = heat * age.ramp(_ONSET_SECONDS)

    return FaultInstance(effect, ports)


FAULTS = tuple(
    SimulatedFault(name, description, ("optic_degraded",), "link", build, needs_rich=True)
    for name, description, build in (
        ("dirty_connector", "Dirt dims one lane in one direction", _dirty_connector),
        ("bent_fibre", "A bent fibre dims every lane in both directions", _bent_fibre),
        ("ageing_laser", "One laser draws more current, then fades", _ageing_laser),
        ("hot_module", "A module heats up past its own limit", _hot_module),
    )
)
