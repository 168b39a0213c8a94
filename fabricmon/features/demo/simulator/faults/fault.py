"""What a fault is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fabricmon.features.demo.simulator.conditions import Age, Conditions
from fabricmon.features.demo.simulator.wiring import Ints, Wiring
from fabricmon.model.reading import LinkLayer

Target = Literal["link", "nic", "uplink", "twin", "host", "leaf", "switch", "device", "manager"]
Effect = Callable[[Conditions, Age], None]


@dataclass(frozen=True)
class Site:
    """Where a fault strikes. A fault of a whole device gets that device's first port."""

    wiring: Wiring
    port: int
    random: np.random.Generator  # so that no two faults have quite the same shape

    @property
    def device(self) -> int:
        return int(self.wiring.device[self.port])

    @property
    def peer(self) -> int:
        return int(self.wiring.peer[self.port])

    @property
    def link(self) -> Ints:
        return np.array([self.port, self.peer])


@dataclass(frozen=True)
class Plan:
    """One fault at one site, and what an alert may rightly blame for it."""

    effect: Effect
    ports: Ints | tuple[()] = ()
    devices: tuple[int, ...] = ()


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    kinds: tuple[str, ...]  # it should raise one alert, of one of these; empty if it is harmless
    target: Target
    plan: Callable[[Site], Plan]
    link_layer: LinkLayer | None = None  # the only one that it can happen on
    needs_rich: bool = False  # lean readings would not show it
    needs_traffic: bool = False  # its jobs keep running on every rail while it lasts
    duration: float | None = None  # seconds, for what ends by itself
