"""Which NIC is on which rail. `rail_inference` works it out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator

from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array
from fabricmon.model.settings import Settings
from fabricmon.util.selector import DeviceSelector, PortSelector


class HostPortSelector:
    """Selects host ports by `PORT` or `HOST:PORT`. An adapter's name stands for its ports."""

    def __init__(self, pattern: str) -> None:
        hosts, _, ports = pattern.rpartition(":")
        self._hosts, self._ports = DeviceSelector(hosts or None), PortSelector(ports)

    def matches(self, port: Port) -> bool:
        named = self._ports.matches(port.name, port.name.partition("/")[0])
        return named and self._hosts.allows(port.device.name)


def _check_host_ports(patterns: Iterable[str]) -> Iterable[str]:
    for pattern in patterns:
        HostPortSelector(pattern)
    return patterns


class RailSettings(Settings):
    ports: Annotated[dict[str, str], AfterValidator(_check_host_ports)] = {}  # noqa: RUF012
    """The rail of host ports, by `PORT` or `HOST:PORT`. Each part is a name or a pattern."""
    exclude: Annotated[tuple[str, ...], AfterValidator(_check_host_ports)] = ()
    """Host ports that are on no rail, such as storage NICs, written the same way."""
    optimised: Literal["auto"] | bool = "auto"
    """Whether each leaf is meant to carry its own rail. `auto` goes by the cabling."""

    def rail_of(self, port: Port) -> str | None:
        """Return the rail that `ports` gives a port, if any."""
        return next((rail for ports, rail in self._rails if ports.matches(port)), None)

    def excludes(self, port: Port) -> bool:
        return any(ports.matches(port) for ports in self._excluded)

    @cached_property
    def _rails(self) -> list[tuple[HostPortSelector, str]]:
        return [(HostPortSelector(pattern), rail) for pattern, rail in self.ports.items()]

    @cached_property
    def _excluded(self) -> list[HostPortSelector]:
        return [HostPortSelector(pattern) for pattern in self.exclude]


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
        """Return the rail of a NIC, or of the switch port that faces it."""
        cell = self.cells.get(port) or (self.cells.get(port.peer) if port.peer else None)
        return self.names[cell[1]] if cell else None


def is_a_whole_set(nics: Array) -> Array:
    """Return whether this many NICs are all the rails of a host: 4, 8, 16 and so on.

    If so, a further NIC that differs from them is for storage.
    """
    whole: Array = (nics >= 4) & (nics & (nics - 1) == 0)
    return whole
