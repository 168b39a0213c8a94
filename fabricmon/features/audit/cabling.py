"""Turn a fabric's present cabling into a plan."""

import math
from collections import defaultdict
from collections.abc import Iterable

from fabricmon.fabric import words
from fabricmon.fabric.health.limits import is_slower
from fabricmon.fabric.health.speed import expected_speed_bps
from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import DOWN_STATES, Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit.subject import Subject, is_linked

_SLOW = "slow links, planned at their full speed"
_SLOW_AND_OPEN = "links slower than their ends support, planned without a speed"
_DOWN = "links that are down or shut, planned as they were last cabled"
_NEVER_UP = "host ports left out, as they are down and their far end is unknown"
_SPARE = "switch ports left out as spare, since they are down and their far end is unknown"
_NO_FAR_END = "ports left out, as they are up but name no far end"


def plan_links(subjects: Iterable[Subject]) -> tuple[list[PlannedLink], list[str]]:
    """Return every known link as it should be, and warnings of where that is not how it is.

    The order keeps two saved plans easy to compare.
    """
    links: list[PlannedLink] = []
    warnings: dict[str, list[str]] = defaultdict(list)
    for subject in subjects:
        view = subject.view
        fabric, is_cable = view.fabric, view.table.is_cable
        speeds = view.speed_bps.tolist()
        full_speeds = expected_speed_bps(view, subject.speed_references).tolist()
        for port in sorted((port for port in fabric.ports if is_cable[port.row]), key=_order):
            far = port.peer
            if not far and port.state:
                dark = _NEVER_UP if port.device.kind == "host" else _SPARE
                warnings[dark if port.state in DOWN_STATES else _NO_FAR_END].append(str(port))
            elif far and is_cable[far.row] and _order(port) < _order(far):
                speed, warning = _speed_to_plan(
                    fabric, port, speeds[port.row], full_speeds[port.row]
                )
                label = port.location.get("cable") or far.location.get("cable", "")
                links.append(PlannedLink(port.place, far.place, 0, speed, label, fabric.name))
                if warning:
                    warnings[warning].append(str(port))
    return links, [
        f"{why}: {len(ports):,} ({words.some([name[:80] for name in ports], most=5)})"
        for why, ports in warnings.items()
    ]


def _speed_to_plan(
    fabric: Fabric, port: Port, speed: float, full: float
) -> tuple[float | None, str | None]:
    """Return the speed for the plan, and the reason if the link differs from it today."""
    if not is_linked(fabric, port):
        return None if math.isnan(full) else full, _DOWN
    if is_slower(speed, full):
        return full, _SLOW
    if any("could_be" in end.info for end in port.ends):
        return None, _SLOW_AND_OPEN
    return None if math.isnan(speed) else speed, None


def _order(port: Port) -> tuple[object, ...]:
    return port.device.kind != "host", natural_order(port.device.name), natural_order(port.name)
