"""Faults of a whole device, or of its settings."""

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.faults.fault import FaultInstance, FaultSite, SimulatedFault


def _dead_switch(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.power_off(site.device, age)

    return FaultInstance(effect, devices=(site.device,))


def _no_subnet_manager(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, _: FaultAge) -> None:
        conditions.subnet_managed = False

    return FaultInstance(effect, devices=site.wiring.managers)


def _drift(site: FaultSite) -> FaultInstance:
    changes = {"mtu": "2048"} if site.wiring.pod.infiniband else {"trust": "pcp"}

    def effect(conditions: Conditions, _: FaultAge) -> None:
        conditions.info[site.port] = changes

    return FaultInstance(effect, site.link)


# fmt: off
FAULTS = (
    SimulatedFault("switch_down", "A switch loses power",
                   ("device_down",), "switch", _dead_switch),
    SimulatedFault("subnet_manager_lost", "Both subnet managers stop answering",
                   ("subnet_manager",), "manager", _no_subnet_manager, "infiniband"),
    SimulatedFault("config_drift", "One NIC's trust mode or MTU departs from all the others",
                   ("config_drift",), "nic", _drift, needs_rich=True),
)
# fmt: on
