"""Faults of a whole device, or of its settings."""

from fabricmon.features.demo.simulator.conditions import Age, Conditions
from fabricmon.features.demo.simulator.faults.fault import Fault, Plan, Site


def _dead_switch(site: Site) -> Plan:
    def effect(conditions: Conditions, age: Age) -> None:
        conditions.power_off(site.device, age)

    return Plan(effect, devices=(site.device,))


def _no_subnet_manager(site: Site) -> Plan:
    def effect(conditions: Conditions, _: Age) -> None:
        conditions.subnet_managed = False

    return Plan(effect, devices=site.wiring.managers)


def _drift(site: Site) -> Plan:
    changes = {"mtu": "2048"} if site.wiring.pod.infiniband else {"trust": "pcp"}

    def effect(conditions: Conditions, _: Age) -> None:
        conditions.info[site.port] = changes

    return Plan(effect, site.link)


# fmt: off
FAULTS = (
    Fault("switch_down", "A switch loses power",
          ("device_down",), "switch", _dead_switch),
    Fault("subnet_manager_lost", "Both subnet managers stop answering",
          ("subnet_manager",), "manager", _no_subnet_manager, "infiniband"),
    Fault("config_drift", "One NIC's trust mode or MTU departs from all the others",
          ("config_drift",), "nic", _drift, needs_rich=True),
)
# fmt: on
