"""How much trouble each device of a fabric is in, and a device's row in a list."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fabricmon.detect.engine import Watched
from fabricmon.fabric.health.state import is_down, link_states
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Device
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array
from fabricmon.features.console.live.blame import ROLES, Involvement, blame_of
from fabricmon.model.reading import DeviceKind
from fabricmon.util.times import shown_time

# The levels of trouble. A device at fault is at `CAUSE` or above, by its alert's severity.
SOUND, EXPOSED, VICTIM, STALE, LINKS_DOWN, DOWN, CAUSE = range(7)


class DeviceSummary(BaseModel):
    fabric: str
    name: str
    kind: DeviceKind | None
    health: Literal["alive", "doubtful", "down"]
    heard_at: str | None = Field(description="Null where only its neighbours have spoken of it")
    stale: bool = Field(description="None of its ports has a fresh reading")
    ports: int
    ports_down: int = Field(description="Leaves out those never seen up, and those shut on purpose")
    rails: list[str] = Field(description="Those of its NICs, or of the NICs that it faces")
    location: dict[str, str] = Field(description="Its `rack` and `unit`, where they are known")
    alert: Involvement | None = Field(description="The firing alert that concerns it most")


class DeviceIndex:
    """Numbers a fabric's devices by name, so that figures by port can be added up by device."""

    def __init__(self, fabric: Fabric) -> None:
        self.devices = sorted(fabric.ports.devices, key=lambda each: natural_order(each.name))
        self.number = {device: number for number, device in enumerate(self.devices)}
        self.rows: Array = np.array([p.row for each in self.devices for p in each.ports], np.intp)
        self.owner: Array = np.zeros(fabric.table.capacity, np.intp)  # by port row
        sizes = [len(device.ports) for device in self.devices]
        self.owner[self.rows] = np.repeat(np.arange(len(sizes)), np.array(sizes, np.intp))

    def count(self, rows: Array) -> Array:
        """Return how many of these port rows each device has."""
        return np.bincount(self.owner[rows], minlength=len(self.devices))


class DeviceStates:
    """A fabric's devices at one moment. The arrays are in the order of `index.devices`."""

    def __init__(self, watched: Watched, now: float) -> None:
        fabric, table = watched.fabric, watched.fabric.table
        self.fabric, self.now, self.blame = fabric, now, blame_of(watched)
        self.index = index = fabric.cached("devices", fabric.shape, lambda: DeviceIndex(fabric))
        cables = index.rows[table.is_cable[index.rows]]
        self.ports_down = index.count(cables[is_down(link_states(fabric, cables, now))])
        self.stale = index.count(index.rows[table.fresh_until[index.rows] >= now]) == 0
        self.is_down = np.array([each.health == "down" for each in index.devices], bool)
        self.is_silent = self.stale & np.array([each.observed for each in index.devices], bool)
        self.role: Array = np.full(len(index.devices), SOUND)  # the level that alerts give it
        for device, part in self.blame.parts().items():
            levels = {"exposed": EXPOSED, "victim": VICTIM, "cause": CAUSE + 2 * part.severity}
            self.role[index.number[device]] = levels[ROLES[part.role]] + part.whole
        signs = [self.is_down, self.ports_down > 0, self.is_silent]
        self.trouble = np.maximum(self.role, np.select(signs, [DOWN, LINKS_DOWN, STALE], SOUND))

    def summarise(self, device: Device) -> DeviceSummary:
        number, rails = self.index.number[device], self.fabric.rails
        carried = {rails.of(port) for port in device.ports}
        located = next((port.location for port in device.ports if "rack" in port.location), {})
        return DeviceSummary(
            fabric=self.fabric.name,
            name=device.name,
            kind=device.kind,
            health=device.health,
            heard_at=shown_time(device.heard),
            stale=bool(self.stale[number]),
            ports=len(device.ports),
            ports_down=int(self.ports_down[number]),
            rails=[rail for rail in rails.names if rail in carried],
            location={key: located[key] for key in ("rack", "unit") if key in located},
            alert=next(iter(self.blame.of(device)), None),
        )
