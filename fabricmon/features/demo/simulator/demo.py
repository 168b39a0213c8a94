"""The fabric behind `fabricmon demo`: two small pods, with three faults already under way."""

from collections.abc import Iterator, Mapping

from fabricmon.features.demo.simulator.pod import LastSeen, Pod
from fabricmon.features.demo.simulator.simulation import Simulation
from fabricmon.model.reading import Reading

_PODS = (
    Pod("demo-ib", "infiniband", host_names="ib-gpu-{:02d}", leaf_names="ib-leaf-{:02d}",
        spine_names="ib-spine-{}", nic_names="gapped"),
    Pod("demo-roce", "ethernet", host_names="gpu-{:02d}", spine_names="spine-{}"),
)  # fmt: skip

_HISTORY_SECONDS = 900
_HISTORY_STEP_SECONDS = 10  # whatever the live interval, so that the demo starts quickly
_FAULT_SECONDS = 24 * 3600

# Seconds before now, fault, and target. Each host is in another job, so none hides another.
_OPENING = (
    (540, "slow_receiver", "demo-ib", "ib-gpu-06", "mlx5_7/1"),
    (360, "link_flap", "demo-ib", "ib-gpu-11", "mlx5_1/1"),
    (180, "pause_storm", "demo-roce", "gpu-03", "mlx5_2/1"),
)


def demo_simulation(now: float, interval: float) -> tuple[Simulation, Iterator[list[Reading]]]:
    """Return a simulation, and the steps of its first 15 minutes, which end at `now`.

    The history is played as it is read, to keep it out of memory: read it all before stepping.
    """
    simulation = Simulation(_PODS, interval=interval, start=now - _HISTORY_SECONDS)
    return simulation, _history(simulation)


def resume_demo(simulation: Simulation, time: float, seen: Mapping[str, LastSeen]) -> None:
    """Go on from an earlier run with the same three faults, in place of playing the history."""
    simulation.resume(time, seen)
    for _, name, fabric, device, port in _OPENING:
        simulation.inject(name, fabric, device, port, _FAULT_SECONDS)


def _history(simulation: Simulation) -> Iterator[list[Reading]]:
    for ago in range(_HISTORY_SECONDS, 0, -_HISTORY_STEP_SECONDS):
        for onset, name, fabric, device, port in _OPENING:
            if onset == ago:
                simulation.inject(name, fabric, device, port, _FAULT_SECONDS)
        yield simulation.step(_HISTORY_STEP_SECONDS)
