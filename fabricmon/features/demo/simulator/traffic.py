"""Synchronous jobs, and the load that they put on each port."""

from dataclasses import dataclass

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions
from fabricmon.features.demo.simulator.wiring import LANES, Flags, Floats, Wiring

_RUN_SECONDS = (1800, 10800)
_IDLE_SECONDS = (60, 600)
_LOAD = (0.3, 0.65)  # of line rate
_HALF_GPU_JOBS = 0.15
_CROSS_RAIL = 0.15  # the share of a NIC's traffic that is for other rails, and so for the spines
_EVICTION_SECONDS = 60  # a job waits this long for a host with a dead link, then runs without it
_FULL = 0.97


@dataclass(frozen=True)
class Flow:
    load: Floats  # sent by each port, as a share of the pod's line rate
    held: Floats  # the share of time that each port's peer kept it from sending


class Traffic:
    def __init__(self, wiring: Wiring, random: np.random.Generator) -> None:
        self._wiring = wiring
        self._random = random
        jobs = wiring.jobs
        self._running = np.ones(jobs, bool)
        self._all_gpus = np.ones(jobs, bool)
        self._seconds_left = random.uniform(*_RUN_SECONDS, jobs)
        self._demand = random.uniform(*_LOAD, jobs)
        self._broken_seconds = np.zeros(wiring.pod.hosts)
        self._hash_weight = self._draw_hash_weights()
        self._shapes = random.spawn(1)[0]
        self._nic_weight = self._draw_nic_weights()

    @property
    def on_every_rail(self) -> Flags:
        """The jobs that now run on every rail."""
        return self._running & self._all_gpus

    def advance(self, conditions: Conditions, seconds: float) -> Flow:
        wiring, random = self._wiring, self._random
        self._schedule(conditions.busy_jobs, seconds)
        capacity = conditions.up_share * conditions.lanes / LANES * conditions.lane_speed
        open_share = capacity * (1 - conditions.held)

        load = np.zeros(wiring.ports)
        load[wiring.nics] = self._job_load(conditions, open_share, seconds)
        storage = wiring.storage_nics
        load[storage] = random.exponential(0.02, len(storage)) * open_share[storage]
        nics = np.flatnonzero(wiring.on_host)
        load[conditions.peer[nics]] = load[nics] * random.normal(1, 0.002, len(nics))
        self._load_uplinks(load, conditions, open_share)
        most = _FULL * open_share
        flooded = np.maximum(0, np.minimum(conditions.flood * capacity, most) - load)
        load = np.minimum(load + self._passed_on(flooded, conditions, most > 0), most)

        microbursts = 0.002 * load * random.lognormal(0, 0.5, wiring.ports)
        held = np.minimum(1, conditions.held + microbursts) * conditions.up_share
        return Flow(load, held)

    def _schedule(self, busy: Flags, seconds: float) -> None:
        random, jobs = self._random, self._wiring.jobs
        self._seconds_left -= seconds
        due = self._seconds_left <= 0
        ending = due & self._running & ~busy
        starting = ~self._running & (due | busy)
        if ending.any():
            self._running[ending] = False
            self._seconds_left[ending] = random.uniform(*_IDLE_SECONDS, jobs)[ending]
        if starting.any():
            self._running[starting] = True
            self._seconds_left[starting] = random.uniform(*_RUN_SECONDS, jobs)[starting]
            self._demand[starting] = random.uniform(*_LOAD, jobs)[starting]
            self._all_gpus[starting] = (random.random(jobs) > _HALF_GPU_JOBS)[starting]
            hosts = starting[self._wiring.job]
            self._nic_weight[hosts] = self._draw_nic_weights()[hosts]
            rehashed = starting.mean()  # new flows hash anew
            self._hash_weight += rehashed * (self._draw_hash_weights() - self._hash_weight)
        self._all_gpus |= busy

    def _draw_hash_weights(self) -> Floats:
        spread = 0.04 if self._wiring.pod.infiniband else 0.18  # adaptive routing evens it out
        return self._random.lognormal(0, spread, len(self._wiring.uplinks))

    def _draw_nic_weights(self) -> Floats:
        """Return each NIC's load as a share of its job's busiest, by host and rail."""
        wiring, random = self._wiring, self._shapes
        job, shape = wiring.job, wiring.nics.shape
        # Some experts or KV caches are popular. A pipeline passes more on some rails than others.
        popular = random.lognormal(0, random.uniform(0.1, 0.6, wiring.jobs)[job, None], shape)
        staged = random.uniform(0.1, 1, (wiring.jobs, shape[1]))[job]
        weight = np.where((random.random(wiring.jobs) < 0.6)[job, None], popular, staged)
        busiest = np.zeros(wiring.jobs)
        np.maximum.at(busiest, job, weight.max(axis=1))
        uneven = random.random(wiring.jobs) < wiring.pod.uneven_jobs
        return np.where(uneven[job, None], weight / busiest[job, None], 1.0)

    def _job_load(self, conditions: Conditions, open_share: Floats, seconds: float) -> Floats:
        """Return each NIC's load, by host and rail. A job runs at the pace of its slowest NIC."""
        wiring, random = self._wiring, self._random
        nics, job = wiring.nics, wiring.job
        broken = ~conditions.up[nics].all(axis=1)
        self._broken_seconds = np.where(broken, self._broken_seconds + seconds, 0)
        working = self._running[job] & (self._broken_seconds <= _EVICTION_SECONDS)
        first_half = np.arange(wiring.pod.rails) < wiring.pod.rails / 2
        active = working[:, None] & (self._all_gpus[job, None] | first_half)
        active &= ~conditions.unused[nics]

        ability = np.minimum(open_share[nics], open_share[conditions.peer[nics]])
        ability = np.minimum(ability, conditions.pcie_width[nics])
        pace = np.ones(wiring.jobs)
        np.minimum.at(pace, job, np.where(active, ability, 1).min(axis=1))
        rate = self._demand * pace * random.normal(1, 0.04, wiring.jobs)
        load: Floats = active * rate[job, None] * random.normal(1, 0.003, nics.shape)
        return load * self._nic_weight

    def _passed_on(self, flooded: Floats, conditions: Conditions, is_open: Flags) -> Floats:
        """Add the way down to the hosts. A sound switch sends all that it takes in."""
        if not flooded.any():
            return flooded
        wiring, total, hop = self._wiring, flooded.copy(), flooded
        near, far = wiring.device, wiring.device[conditions.peer]
        downward = is_open & (far < near)  # hosts are numbered first, then leaves, then spines
        ways = np.maximum(1, np.bincount(near[downward], minlength=wiring.devices))
        for _tier in ("spines", "leaves"):
            hop = downward * (np.bincount(far, hop, wiring.devices) / ways)[near]
            total += hop
        return total

    def _load_uplinks(self, load: Floats, conditions: Conditions, open_share: Floats) -> None:
        """Spread what leaves and enters each leaf over its uplinks."""
        wiring = self._wiring
        nics = np.flatnonzero(wiring.on_host)
        leaf = wiring.device[conditions.peer[nics]]
        ring = wiring.job[wiring.device[nics]] * (wiring.pod.rails + 1) + wiring.slot[nics]
        _, group, neighbours = np.unique(
            ring * wiring.devices + leaf, return_inverse=True, return_counts=True
        )
        local = (neighbours[group] - 1) / np.maximum(1, np.bincount(ring)[ring] - 1)
        leaving = np.bincount(leaf, load[nics] * (1 - local * (1 - _CROSS_RAIL)), wiring.devices)

        owner = wiring.device[wiring.uplinks]
        for senders in (wiring.uplinks, wiring.peer[wiring.uplinks]):
            jitter = self._random.lognormal(0, 0.03, len(senders))
            weight = self._hash_weight * jitter * open_share[senders]
            total = np.maximum(1e-9, np.bincount(owner, weight, wiring.devices))
            load[senders] = leaving[owner] * weight / total[owner]
