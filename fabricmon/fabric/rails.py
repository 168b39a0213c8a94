"""Which NIC is on which rail. `rail_inference` works it out."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array
from fabricmon.model.settings import Settings


class RailSettings(Settings):
    ports: dict[str, str] = {}  # noqa: RUF012
    """The rail of host ports, by `PORT` or `HOST:PORT`, with `*` and `?` as wildcards."""
    exclude: list[str] = []  # noqa: RUF012
    """Host ports that are on no rail, such as storage NICs, written the same way."""
    optimised: Literal["auto"] | bool = "auto"
    """Whether each leaf is meant to carry its own rail. `auto` goes by the cabling."""


@dataclass(frozen=True)
class Misplaced:
    """A NIC on the leaf of another rail."""

    port: Port
    rail: str
    leaf_rails: tuple[str, ...]
    belongs_on: Device | None  # the leaf that its neighbours use for this rail


@dataclass
class Rails:
    hosts: list[Device] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    # Port rows by host and rail; 0 where a host lacks the rail.
    grid: Array = field(default_factory=lambda: np.zeros((0, 0), np.intp))
    # For each host, a number that it shares with the hosts that are built like it.
    builds: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    cells: dict[Port, tuple[int, int]] = field(default_factory=dict)  # where in the grid
    optimised: bool | None = None  # None where too little of the cabling is known
    misplaced: list[Misplaced] = field(default_factory=list)

    def of(self, port: Port) -> str | None:
        """The rail of a NIC, or of the switch port that faces it."""
        cell = self.cells.get(port) or (self.cells.get(port.peer) if port.peer else None)
        return self.names[cell[1]] if cell else None


def is_a_whole_set(nics: Array) -> Array:
    """Hosts have 4, 8 or 16 rails. When so many NICs agree, one that differs is for storage."""
    whole: Array = (nics >= 4) & (nics & (nics - 1) == 0)
    return whole
