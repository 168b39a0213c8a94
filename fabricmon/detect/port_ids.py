"""The port ids by which an alert is tracked, and how to exchange them for others."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from fabricmon.detect.active import StoredBasis, Tracking

_PORT_KEY = re.compile(r"(?<=: port )\d+$")  # see `Fault.keys`


def port_ids_of(tracking: Tracking) -> set[int]:
    """Return the id of every port that the tracking refers to."""
    bases = [*tracking.rests_on, *(basis for part in tracking.parts for basis in part.rests_on)]
    keys = (*tracking.keys, *tracking.absorbed, *tracking.dismissed)
    in_keys = (n for key in keys for n in _PORT_KEY.findall(key))
    return {*tracking.port_ids, *tracking.victim_ids, *(n for n, _ in bases), *map(int, in_keys)}


def renumbered(tracking: Tracking, new_ids: Mapping[int, int]) -> Tracking:
    """Return a copy in which the ports of `new_ids` have their new ids."""

    def new(number: int) -> int:
        return new_ids.get(number, number)

    def keys(old: Iterable[str]) -> list[str]:
        return [_PORT_KEY.sub(lambda found: str(new(int(found[0]))), key) for key in old]

    def bases(old: list[StoredBasis]) -> list[StoredBasis]:
        return [(new(number), signal) for number, signal in old]

    return replace(
        tracking,
        keys=keys(tracking.keys),
        absorbed=keys(tracking.absorbed),
        dismissed=dict(zip(keys(tracking.dismissed), tracking.dismissed.values(), strict=True)),
        port_ids=list(map(new, tracking.port_ids)),
        victim_ids=list(map(new, tracking.victim_ids)),
        rests_on=bases(tracking.rests_on),
        parts=[replace(part, rests_on=bases(part.rests_on)) for part in tracking.parts],
    )
