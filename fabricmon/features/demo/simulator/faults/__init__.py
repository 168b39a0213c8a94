"""Every fault that can be injected, by name. To add one, add it to a module's `FAULTS`."""

from fabricmon.features.demo.simulator.faults import devices, flow, harmless, links, optics
from fabricmon.features.demo.simulator.faults.fault import SimulatedFault

FAULTS: dict[str, SimulatedFault] = {
    fault.name: fault
    for module in (links, optics, flow, devices, harmless)
    for fault in module.FAULTS
}
