"""Run simulated pods on one clock, and inject faults into them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.counters import Counters
from fabricmon.features.demo.simulator.faults import FAULTS
from fabricmon.features.demo.simulator.faults.fault import (
    Effect,
    FaultInstance,
    FaultSite,
    SimulatedFault,
    candidate_ports,
    whole_device,
)
from fabricmon.features.demo.simulator.names import PodNames
from fabricmon.features.demo.simulator.pod import LastSeen, Pod, Visibility
from fabricmon.features.demo.simulator.reporter import Reporter
from fabricmon.features.demo.simulator.traffic import Traffic
from fabricmon.features.demo.simulator.wiring import Flags, Ints, Wiring
from fabricmon.model.reading import Reading

_MAX_TRIES = 50  # a fault may reach beyond its target, onto a link that already has a fault


@dataclass(frozen=True, eq=False)
class Injected:
    """A fault that was injected, and the alert that it should raise."""

    name: str
    fabric: str
    kinds: tuple[str, ...]  # one alert is expected, of one of these; with none, no page is
    culprits: tuple[tuple[str, str | None], ...]  # any of these devices and ports, the best first
    start: float
    end: float | None  # when it ends by itself
    id: int = field(default_factory=itertools.count(1).__next__)


@dataclass(frozen=True)
class _ActiveFault:
    effect: Effect
    ports: Ints  # no other fault may strike these
    busy_jobs: Ints


class RunningPod:
    """One pod with its traffic, its counters and its active faults."""

    def __init__(self, pod: Pod, view: Visibility, random: np.random.Generator) -> None:
        # Separate streams, so that a change of view leaves the traffic and the faults as they were.
        traffic, counters, reports, self._random = random.spawn(4)
        self.pod = pod
        self.wiring = Wiring(pod)
        self.names = PodNames(self.wiring)
        self.faults: dict[Injected, _ActiveFault] = {}
        self._traffic = Traffic(self.wiring, traffic)
        self._counters = Counters(self.wiring, counters, view.rich)
        self._reporter = Reporter(self.wiring, self.names, view, reports)

    def resume(self, seen: LastSeen) -> None:
        """Go on from where an earlier run left this pod."""
        numbers = {self.names.place(port): port for port in range(self.wiring.ports)}
        for (signal, index), counts in seen.counts.items():
            own = {numbers[place]: count for place, count in counts.items() if place in numbers}
            self._counters.set(signal, index, list(own), list(own.values()))
        self._reporter.resume(seen)

    def step(self, start: float, seconds: float) -> list[Reading]:
        """Advance and read the pod. The step is split wherever a fault ends."""
        end = start + seconds
        cuts = {fault.end for fault in self.faults if fault.end is not None and fault.end < end}
        self._counters.mark()
        for cut in sorted(cuts):
            self._advance(start, cut)
            start = cut
        return self._reporter.readings(self._advance(start, end), self._counters, end, seconds)

    def _advance(self, start: float, end: float) -> Conditions:
        conditions = Conditions(self.wiring)
        for injected, fault in list(self.faults.items()):
            fault.effect(conditions, FaultAge(start - injected.start, end - injected.start))
            conditions.busy_jobs[fault.busy_jobs] = True
            if (injected.end or inf) <= end:
                del self.faults[injected]
        flow = self._traffic.advance(conditions, end - start)
        self._counters.advance(conditions, flow, end - start)
        self._reporter.note_changes(conditions)
        return conditions

    def inject(
        self,
        fault: SimulatedFault,
        device: str | None,
        port: str | None,
        start: float,
        end: float | None,
    ) -> Injected:
        taken = np.zeros(self.wiring.ports, bool)
        for other in self.faults.values():
            taken[other.ports] = True
        candidates = candidate_ports(self.wiring, self.names, fault.target, device, port)
        for target in self._best_first(candidates, taken, whole_device(fault.target))[:_MAX_TRIES]:
            instance = fault.build(FaultSite(self.wiring, int(target), self._random))
            ports = self._claim(fault, instance)
            if not taken[ports].any():
                break
        else:
            where = " ".join(filter(None, (device, port))) or f"each target in {self.pod.fabric}"
            raise ValueError(f"{where} already has a fault, or shares a link with one")
        culprits = (
            *(self.names.place(port) for port in instance.ports),
            *((self.names.devices[device], None) for device in instance.devices),
        )
        injected = Injected(fault.name, self.pod.fabric, fault.kinds, culprits, start, end)
        busy_jobs = self._jobs_near(ports) if fault.needs_traffic else np.array([], int)
        self.faults[injected] = _ActiveFault(instance.effect, ports, busy_jobs)
        return injected

    def _claim(self, fault: SimulatedFault, instance: FaultInstance) -> Ints:
        """Return the ports that a fault occupies: its links, or else all those of its device."""
        ports = instance.ports if len(instance.ports) else self.wiring.ports_of(instance.devices[0])
        if fault.target == "manager":  # it harms no link: one port stands for the manager
            ports = ports[-1:]
        return np.union1d(ports, self.wiring.peer[ports])

    def _jobs_near(self, ports: Ints) -> Ints:
        """Return the jobs on these links or, for links between switches, under their leaves."""
        wiring = self.wiring
        nics = ports[wiring.on_host[ports]]
        if not len(nics):
            nics = np.concatenate([wiring.nics_under(d) for d in np.unique(wiring.device[ports])])
        return np.unique(wiring.job[wiring.device[nics]])

    def _best_first(self, candidates: Ints, taken: Flags, whole: bool) -> Ints:
        """Shuffle, then favour what is free, watched, and in a working job with no other fault."""
        wiring = self.wiring
        candidates = self._random.permutation(candidates)
        devices = wiring.device[candidates]
        blocked = np.isin(devices, wiring.device[taken]) if whole else taken[candidates]
        unfit_jobs = ~self._traffic.on_every_rail
        unfit_jobs[wiring.job[wiring.device[taken & wiring.on_host]]] = True
        unfit_hosts = wiring.hosts[unfit_jobs[wiring.job]]
        unfit = np.isin(devices, unfit_hosts)
        if not whole:
            unfit |= np.isin(wiring.device[wiring.peer[candidates]], unfit_hosts)
        return candidates[np.lexsort((unfit, ~self._reporter.watched[devices], blocked))]


_START = 1_767_225_600.0  # 2026-01-01T00:00:00Z
_MIN_SECONDS = 0.001  # well above what a Unix time in a float can resolve


class Simulation:
    """A simulated fabric. The same calls give the same readings. It is not thread-safe."""

    def __init__(
        self,
        pods: Sequence[Pod],
        *,
        seed: int = 0,
        interval: float = 10.0,
        start: float = _START,
        view: Visibility | None = None,
    ) -> None:
        if not pods or len({pod.fabric for pod in pods}) < len(pods):
            raise ValueError("a simulation needs one pod or more, each with its own fabric name")
        self.pods = tuple(pods)
        self.interval = _checked_seconds("interval", interval)
        self.time = start
        self._view = view or Visibility()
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

    def _pods_for(
        self, fault: SimulatedFault, fabric: str | None, device: str | None
    ) -> list[RunningPod]:
        """Return the pods that could take this fault, in random order."""
        if fault.needs_rich and not self._view.rich:
            raise ValueError(f"{fault.name} shows only in rich readings")
        if fabric is not None and fabric not in self._running:
            known = ", ".join(self._running)
            raise ValueError(f"no fabric is called {fabric!r}; choose from {known}")
        pods = [running for name, running in self._running.items() if fabric in (None, name)]
        pods = [pod for pod in pods if device is None or device in pod.names.devices]
        if not pods:
            raise ValueError(f"no device is called {device!r} in {fabric or 'any fabric'}")
        pods = [running for running in pods if fault.link_layer in (None, running.pod.link_layer)]
        if not pods:
            raise ValueError(f"{fault.name} happens only on {fault.link_layer} fabrics")
        return [pods[n] for n in self._random.permutation(len(pods))]


def _checked_seconds(what: str, seconds: float) -> float:
    if not _MIN_SECONDS <= seconds < inf:
        raise ValueError(f"{what} must be at least {_MIN_SECONDS} seconds, not {seconds}")
    return seconds
