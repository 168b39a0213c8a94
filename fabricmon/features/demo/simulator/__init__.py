"""A simulated fabric with faults to inject: for the demo, tests, benchmarks and the soak."""

from fabricmon.features.demo.simulator.demo import demo_simulation, resume_demo
from fabricmon.features.demo.simulator.faults import FAULTS
from fabricmon.features.demo.simulator.faults.fault import SimulatedFault
from fabricmon.features.demo.simulator.pod import LastSeen, Pod, Visibility
from fabricmon.features.demo.simulator.reporter import SOURCE
from fabricmon.features.demo.simulator.simulation import Injected, Simulation

__all__ = [
    "FAULTS",
    "SOURCE",
    "Injected",
    "LastSeen",
    "Pod",
    "SimulatedFault",
    "Simulation",
    "Visibility",
    "demo_simulation",
    "resume_demo",
]
