"""Several pods on one clock, which moves only when it is told to."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

from fabricmon.features.demo.simulator.faults import FAULTS
from fabricmon.features.demo.simulator.faults.fault import Fault
from fabricmon.features.demo.simulator.last_seen import LastSeen
from fabricmon.features.demo.simulator.pod import Pod, View
from fabricmon.features.demo.simulator.running_pod import Injected, RunningPod
from fabricmon.model.reading import Reading

_START = 1_767_225_600.0  # 2026-01-01T00:00:00Z
_SHORTEST_SECONDS = 0.001  # well above what a Unix time in a float can resolve


class Simulation:
    """The same arguments and the same calls give the same readings. Use it from one thread."""

    def __init__(
        self,
        pods: Sequence[Pod],
        *,
        seed: int = 0,
        interval: float = 10.0,
        start: float = _START,
        view: View | None = None,
    ) -> None:
        if not pods or len({pod.fabric for pod in pods}) < len(pods):
            raise ValueError("a simulation needs one pod or more, each with its own fabric name")
        self.pods = tuple(pods)
        self.interval = _checked_seconds("interval", interval)
        self.time = start
        self._view = view or View()
        self._random = np.random.default_rng(seed)
        self._running = {
            pod.fabric: RunningPod(pod, self._view, self._random.spawn(1)[0]) for pod in pods
        }

    @property
    def ports(self) -> int:
        """How many ports there are, whether or not the view shows them."""
        return sum(running.wiring.ports for running in self._running.values())

    @property
    def active(self) -> list[Injected]:
        """The faults that have neither ended nor been cleared."""
        return [injected for running in self._running.values() for injected in running.faults]

    def resume(self, time: float, seen: Mapping[str, LastSeen]) -> None:
        """Before the first step, go on at `time` from where an earlier run left each fabric."""
        self.time = time
        for fabric, each in seen.items():
            self._running[fabric].resume(each)

    def step(self, seconds: float | None = None) -> list[Reading]:
        """Advance by one interval, or by `seconds`, and read every device."""
        seconds = self.interval if seconds is None else _checked_seconds("a step", seconds)
        readings = [r for pod in self._running.values() for r in pod.step(self.time, seconds)]
        self.time += seconds
        return sorted(readings, key=lambda reading: reading.time)

    def inject(
        self,
        name: str,
        fabric: str | None = None,
        device: str | None = None,
        port: str | None = None,
        duration: float | None = None,
    ) -> Injected:
        """Start a fault now. Whatever part of its target is left out is picked at random."""
        if name not in FAULTS:
            raise ValueError(f"no fault is called {name!r}; choose from {', '.join(FAULTS)}")
        if port is not None and device is None:
            raise ValueError(f"port {port!r} needs its device")
        fault = FAULTS[name]
        duration = fault.duration if duration is None else _checked_seconds("duration", duration)
        end = None if duration is None else self.time + duration
        refusals = []
        for running in self._pods_for(fault, fabric, device):
            try:
                return running.inject(fault, device, port, self.time, end)
            except ValueError as refusal:
                refusals.append(str(refusal))
        raise ValueError(f"cannot inject {name}: {'; '.join(dict.fromkeys(refusals))}")

    def clear(self, injected: Injected) -> None:
        """End a fault now. It does no harm if the fault has already ended."""
        self._running[injected.fabric].faults.pop(injected, None)

    def _pods_for(self, fault: Fault, fabric: str | None, device: str | None) -> list[RunningPod]:
        """The pods that could take this fault, in random order."""
        if fault.needs_rich and not self._view.rich:
            raise ValueError(f"{fault.name} shows only in rich readings")
        if fabric is not None and fabric not in self._running:
            known = ", ".join(self._running)
            raise ValueError(f"no fabric is called {fabric!r}; choose from {known}")
        pods = [running for name, running in self._running.items() if fabric in (None, name)]
        pods = [pod for pod in pods if device is None or device in pod.identity.devices]
        if not pods:
            raise ValueError(f"no device is called {device!r} in {fabric or 'any fabric'}")
        pods = [running for running in pods if fault.link_layer in (None, running.pod.link_layer)]
        if not pods:
            raise ValueError(f"{fault.name} happens only on {fault.link_layer} fabrics")
        return [pods[n] for n in self._random.permutation(len(pods))]


def _checked_seconds(what: str, seconds: float) -> float:
    if not _SHORTEST_SECONDS <= seconds < inf:
        raise ValueError(f"{what} must be at least {_SHORTEST_SECONDS} seconds, not {seconds}")
    return seconds
