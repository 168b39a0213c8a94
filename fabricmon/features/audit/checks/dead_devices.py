"""Name a device that is down, in place of each of its cables."""

from collections import defaultdict
from collections.abc import Iterable

from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port
from fabricmon.features.audit.checks.base import Outcome
from fabricmon.util.text import counted


def dead_end(port: Port) -> Device | None:
    """Return the device that took this link down with it, if there is one.

    A host behind a dead switch has lost all of its links too, so the larger device is the cause.
    """
    dead = (end.device for end in port.ends if end.device.health == "down")
    return max(dead, key=lambda device: (device.kind != "host", len(device.ports)), default=None)


def add_dead_devices(outcome: Outcome, lost: Iterable[Port]) -> list[Port]:
    """Fail each dead device behind these lost links once. Return the links that none explains."""
    links: dict[Device | None, list[Port]] = defaultdict(list)
    for port in lost:
        links[dead_end(port)].append(port)
    for device, its in links.items():
        if device:
            add_dead_device(outcome, device.place, counted(len(its), "link"))
    return links[None]


def add_dead_device(outcome: Outcome, place: Place, links: str) -> None:
    outcome.add(
        "fail",
        place,
        f"{place} is down, with its {links}",
        expected="up",
        actual="no link",
        fix=f"Check the power, console and log of {place} before you touch any of its cables.",
    )
