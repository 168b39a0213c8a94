"""The comings and goings of a fleet, for a simulated pod: hosts are replaced, and jobs end."""

import random
from dataclasses import replace

from benchmarks.copies import copy_name, copy_reading
from fabricmon.features.demo.simulator import Simulation
from fabricmon.features.demo.simulator.simulation import Injected
from fabricmon.model.reading import Reading
from fabricmon.util.times import rfc3339
from tests.support.daemon import Rig

REPLACE_EVERY, SLOT_EMPTY = 86400, 3600  # seconds
JOB_SECONDS, JOB_HOSTS, TENANTS = 3 * 3600, 8, 5


class Churn:
    """Each day a host is retired, and one with a new name, NICs and optics takes its cables."""

    def __init__(self, rig: Rig, simulation: Simulation, chance: random.Random) -> None:
        self.jobs = 0
        self.replaced: dict[str, int] = {}  # the number of the new host in each changed slot
        self._rig, self._simulation, self._chance = rig, simulation, chance
        [pod] = simulation.pods
        self._slots = list(map(pod.host_names.format, range(1, pod.hosts + 1)))
        self._next_host, self._next_jobs = simulation.time + REPLACE_EVERY / 2, simulation.time
        self._empty: tuple[str, float] | None = None  # a slot, and when its new host starts

    def name(self, device: str) -> str:
        return copy_name(device, self.replaced[device]) if device in self.replaced else device

    def rename(self, fault: Injected) -> Injected:
        return replace(fault, culprits=tuple((self.name(d), port) for d, port in fault.culprits))

    async def step(self, seconds: float) -> list[Reading]:
        """Make the changes that are due, then advance the simulation and read it."""
        now = self._simulation.time
        if self._empty and now + seconds >= self._empty[1]:
            self.replaced[self._empty[0]], self._empty = len(self.replaced) + 1, None
        if now >= self._next_host and not self._simulation.active:
            await self._retire_a_host(now)
        if now >= self._next_jobs:
            await self._start_jobs(now)
        return [copy_reading(each, self.replaced.get) for each in self._simulation.step(seconds)]

    async def _retire_a_host(self, now: float) -> None:
        slot = self._chance.choice([each for each in self._slots if each not in self.replaced])
        await self._post("retirements", {"device": slot, "comment": "Replaced"})
        self._simulation.inject("host_reboot", device=slot, duration=SLOT_EMPTY)
        self._empty, self._next_host = (slot, now + SLOT_EMPTY), self._next_host + REPLACE_EVERY

    async def _start_jobs(self, now: float) -> None:
        hosts = list(map(self.name, self._chance.sample(self._slots, len(self._slots))))
        jobs = [
            {
                "id": str(number),
                "tenant": f"tenant-{number % TENANTS}",
                "hosts": hosts[first : first + JOB_HOSTS],
                "started_at": rfc3339(now),
            }
            for number, first in enumerate(range(0, len(hosts), JOB_HOSTS), self.jobs)
        ]
        await self._post("jobs", {"jobs": jobs, "valid_for": 2 * JOB_SECONDS})
        self.jobs, self._next_jobs = self.jobs + len(jobs), now + JOB_SECONDS

    async def _post(self, route: str, body: dict[str, object]) -> None:
        response = await self._rig.http.post(f"/api/v1/{route}", json=body)
        assert response.is_success, response.text
