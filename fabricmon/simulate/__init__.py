"""A simulated fabric with faults to inject: for the demo, tests, benchmarks and the soak."""

from fabricmon.simulate.demo import demo_simulation, resume_demo
from fabricmon.simulate.faults import FAULTS
from fabricmon.simulate.faults.fault import Fault
from fabricmon.simulate.last_seen import LastSeen
from fabricmon.simulate.pod import Pod, View
from fabricmon.simulate.reporter import SOURCE
from fabricmon.simulate.running_pod import Injected
from fabricmon.simulate.simulation import Simulation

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
