"""Everyday events that look like faults. None of them should page anyone."""

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.faults.fault import FaultInstance, FaultSite, SimulatedFault
from fabricmon.features.demo.simulator.faults.flow import feeders, spread


def _reboot(site: FaultSite) -> FaultInstance:
    dark = site.random.uniform(90, 200)
    ports = site.wiring.cabled_ports_of(site.device)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        # The links come up under the firmware, and drop again as the driver loads.
        conditions.power_off(site.device, age, dark - 20)
        conditions.outage(ports, age, dark - 10, dark)
        conditions.unwatched[site.device] = age.after <= dark

    return FaultInstance(effect, devices=(site.device,))


def _reset_nics(site: FaultSite) -> FaultInstance:
    ports, down = site.wiring.cabled_ports_of(site.device), site.random.uniform(5, 20)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.cleared[ports] |= age.includes(0)
        conditions.outage(ports, age, 0, down)

    return FaultInstance(effect, devices=(site.device,))


def _clear_counters(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.cleared[site.wiring.ports_of(site.device)] |= age.includes(0)

    return FaultInstance(effect, devices=(site.device,))


def _incast(site: FaultSite) -> FaultInstance:
    """The last hop runs flat out, so the switch holds the senders back. The NIC pauses nobody."""
    backlog = spread(feeders(site, site.port)[1:], site.random.uniform(0.3, 0.6))

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.flood[site.peer] = 1
        backlog(conditions, age)

    return FaultInstance(effect, site.link)


def _shut(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.shut[site.port] = True
        conditions.outage(site.port, age, 0)

    return FaultInstance(effect, site.link)


def _swap(site: FaultSite) -> FaultInstance:
    unplugged = site.random.uniform(20, 40)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.outage(site.port, age, 0, unplugged)
        conditions.swapped[site.port] = age.includes(unplugged)

    return FaultInstance(effect, site.link)


def _quiet(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, _: FaultAge) -> None:
        conditions.unwatched[site.device] = True

    return FaultInstance(effect, devices=(site.device,))


# fmt: off
FAULTS = (
    SimulatedFault("host_reboot", "A host restarts: its links bounce and its counters start again",
                   (), "host", _reboot, duration=210),
    SimulatedFault("nic_reset", "A job's prolog resets a host's NICs, whose links train again",
                   (), "host", _reset_nics, duration=25),
    SimulatedFault("counters_cleared", "Someone clears a device's counters",
                   (), "device", _clear_counters, duration=1),
    SimulatedFault("checkpoint_incast", "A job writes a checkpoint to one NIC at full speed",
                   (), "nic", _incast, needs_traffic=True, duration=40),
    SimulatedFault("port_shut", "A port is shut down on purpose",
                   (), "link", _shut),
    SimulatedFault("part_swap", "A NIC gets a new module, with another serial and light level",
                   (), "nic", _swap, duration=45),
    SimulatedFault("collector_quiet", "A device stops reporting while its links stay up",
                   (), "device", _quiet, duration=300),
)
# fmt: on
