"""A simulated fabric with faults to inject: for the demo, tests, benchmarks and the soak."""

from fabricmon.features.demo.simulator.demo import demo_simulation, resume_demo
from fabricmon.features.demo.simulator.faults import FAULTS
from fabricmon.features.demo.simulator.faults.fault import Fault
from fabricmon.features.demo.simulator.last_seen import LastSeen
from fabricmon.features.demo.simulator.pod import Pod, View
from fabricmon.features.demo.simulator.reporter import SOURCE
from fabricmon.features.demo.simulator.running_pod import Injected
from fabricmon.features.demo.simulator.simulation import Simulation

__all__ = [
    "FAULTS",
    "SOURCE",
    "Fault",
    "Injected",
    "LastSeen",
    "Pod",
    "Simulation",
    "View",
    "demo_simulation",
    "resume_demo",
]
