"""Tell faults apart by when they began, so that a later one never hides in an earlier alert."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from fabricmon.fabric.count.windows import MINUTES_KEPT
from fabricmon.fabric.ports import Port
from fabricmon.fabric.table import NEVER

T = TypeVar("T")

TOGETHER_SECONDS = 90.0
# A change that is rolled out, or a load that builds up, reaches ports minutes apart.
SPREADING_SECONDS = 300.0


def runs(items: Iterable[T], began: Callable[[T], float], gap: float) -> list[list[T]]:
    """Sort the items by onset, and split them wherever more than `gap` seconds lie between two.

    Groups of a fixed span would shift whenever their first member is mended.
    """
    groups: list[list[T]] = []
    for item in sorted(items, key=began):
        if not groups or began(item) - began(groups[-1][-1]) > gap:
            groups.append([])
        groups[-1].append(item)
    return groups


@dataclass
class _Sighting:
    wave: float  # when the wave that the port belongs to began
    last_seen: float = NEVER


class Onsets:
    """Remembers since when each port has had a kind of fault, where its readings don't say.

    Ports that show it one soon after another are a wave.
    """

    def __init__(self) -> None:
        self._sightings: dict[tuple[str, int], _Sighting] = {}
        self._latest: dict[str, _Sighting] = defaultdict(lambda: _Sighting(NEVER))  # by kind

    def restore(self, kind: str, port_ids: Iterable[int], began_at: float) -> None:
        """Take the ports of a stored alert for one wave."""
        for number in port_ids:
            self._sightings.setdefault((kind, number), _Sighting(began_at))

    def waves(
        self, kind: str, ports: Iterable[Port], now: float, gap: float
    ) -> dict[float, list[Port]]:
        """Note that the ports have the fault now. Return them by onset, the earliest first."""
        found: dict[float, list[Port]] = defaultdict(list)
        latest = self._latest[kind]
        for port in ports:
            if (kind, port.id) not in self._sightings:
                latest.wave = now if now - latest.last_seen > gap else latest.wave
                latest.last_seen = now
                self._sightings[kind, port.id] = _Sighting(latest.wave)
            sighting = self._sightings[kind, port.id]
            sighting.last_seen = now
            found[sighting.wave].append(port)
        return dict(sorted(found.items()))

    def port_ids(self, *kinds: str) -> list[int]:
        """Return the ports that have lately had a fault of one of these kinds."""
        return [number for kind, number in self._sightings if kind in kinds]

    def forget_mended(self, now: float, started: float) -> None:
        """Forget the ports that no longer show their fault. Call it when all rules have just run.

        After a start, nothing is forgotten until the rules' windows have filled.
        """
        if now - started > MINUTES_KEPT:
            recent = now - SPREADING_SECONDS
            self._sightings = {k: s for k, s in self._sightings.items() if s.last_seen >= recent}
