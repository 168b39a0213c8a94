"""The ports that have every series whatever the level, so that a link in trouble can be seen."""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest

import numpy as np

from fabricmon.detect.active import ActiveAlert
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.util.selector import Selector

MAX_IN_FOCUS = 500  # in all fabrics together
LINGER_SECONDS = 3600.0  # shows what became of a link, and keeps series from coming and going
_MAX_OF_AN_ALERT = 16  # a dead switch must not take up all the room


class Focus:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._until: dict[Port, float] = {}

    def update(
        self, open_alerts: Iterable[ActiveAlert], worst: list[list[int]], room: int, now: float
    ) -> None:
        """Both ends of the links at fault come first, then those of the worst links."""
        ports = self._fabric.ports
        ids = (n for active in open_alerts for n in active.tracking.port_ids[:_MAX_OF_AN_ALERT])
        at_fault = filter(None, map(ports.by_id.get, ids))
        ranked = ports.at(filter(None, chain.from_iterable(zip_longest(*worst))))
        ends = (end for port in islice(chain(at_fault, ranked), 2 * room) for end in port.ends)
        until = dict.fromkeys(ends, now + LINGER_SECONDS)
        for port, time in self._until.items():
            if time > now:
                until.setdefault(port, time)
        self._until = dict(islice(until.items(), room))

    def rows(self, full_devices: Selector) -> Array:
        directory = self._fabric.ports
        ports = [port for port in self._until if directory.holds(port)]
        if full_devices:
            devices = (each for each in directory.devices if full_devices.matches(each.name))
            ports += [port for device in devices for port in device.ports]
        return np.unique(np.array([port.row for port in ports], np.intp))
