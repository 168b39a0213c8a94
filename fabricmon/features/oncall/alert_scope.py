"""Work out what an alert is about: the silence that covers all of it, and its links to verify."""

from collections.abc import Iterable

from fabricmon.detect.alert import Alert
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.oncall.condition import LINK_KINDS
from fabricmon.features.oncall.silence_matcher import other_places_at_fault
from fabricmon.util.selector import escape

MAX_LIST = 4000  # characters of names; past that, the silence takes the kind in the whole fabric


def covering_selectors(alert: Alert, fabric: Fabric | None) -> dict[str, str]:
    """Return the selectors of a silence that mutes the whole alert, and as little else as it can.

    `fabric` is None on a hub that does not watch it. Both ends of a link are then named.
    """
    places = _one_end_each([alert.culprit, *other_places_at_fault(alert)], fabric)
    names = {"device": _pattern(place.device for place in places)}
    if all(place.port for place in places):
        names["port"] = _pattern(place.port or "" for place in places)
    fits = max(map(len, names.values())) <= MAX_LIST
    return {"fabric": escape(alert.fabric), "kind": alert.kind} | (names if fits else {})


def link_ends(alert: Alert) -> list[Place]:
    """Return the ends of the links that an alert has found at fault, mended since or not."""
    causes = (each.place for each in alert.members if each.role == "cause")
    ends = dict.fromkeys((alert.culprit, alert.far_end, *causes))
    return [end for end in ends if end and end.port] if alert.kind in LINK_KINDS else []


def links_to_verify(alert: Alert, fabric: Fabric | None) -> list[Place]:
    return _one_end_each((end for end in link_ends(alert) if end != alert.far_end), fabric)


def _one_end_each(places: Iterable[Place], fabric: Fabric | None) -> list[Place]:
    """Leave out each port whose far end comes before it, alone or as part of its device."""
    kept: dict[Place, None] = {}
    for place in places:
        found = fabric.ports.find(place) if fabric else None
        far = found.peer if isinstance(found, Port) else None
        if not (far and (far.place in kept or far.device.place in kept)):
            kept[place] = None
    return list(kept)


def _pattern(names: Iterable[str]) -> str:
    distinct = [escape(name) for name in dict.fromkeys(names)]
    # A list with a bare space in it would be read as one name.
    return ",".join(distinct).replace(" ", "[ ]") if distinct[1:] else distinct[0]
