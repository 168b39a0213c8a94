"""Groups one switch's notifications into readings. It does no I/O, and reads no clock."""

from typing import Any

from fabricmon.model.reading import FORMAT_VERSION, Reading
from fabricmon_collectors.gnmi.paths import PathNode, decode
from fabricmon_collectors.gnmi.ports import PortBuilder
from fabricmon_collectors.gnmi.profile import GnmiProfile
from fabricmon_collectors.gnmi.store import GnmiStream, LeafStore

SOURCE = "gnmi"
RANK = 1  # above SNMP, which samples less exactly and knows fewer signals
WINDOW = 0.05  # of an interval; notifications within this time form one reading


class Sampler:
    """Makes one reading from each short window, dated at the window's start.

    A window is needed because a sample is a burst of notifications with no end marker.
    """

    def __init__(
        self, device: str, fabric: str, interval: float, profile: GnmiProfile, tree: PathNode
    ) -> None:
        self.profile = profile
        self.opened: float | None = None
        self.width = WINDOW * interval
        self.holding = False  # keep the window open, so that the first reading is complete
        self.problems = 0
        self.first_problem = ""
        self._device, self._fabric, self._interval = device, fabric, interval
        self._tree = tree
        self._store = LeafStore(profile.queues, profile.omits_zeros)
        self._ports = PortBuilder(self._store, profile, interval)
        self._ended: list[GnmiStream] = []

    def receive(self, notification: Any, stream: GnmiStream, now: float) -> list[Reading]:
        """Apply a notification. If it closes the open window, return that window's reading."""
        changes = decode(notification, self._tree)
        readings = []
        if changes.leaves or changes.deletes or changes.replaced:
            if self.opened is not None and not self.holding:
                over = not 0 <= now - self.opened <= self.width
                if over or self._store.overwrites_status(changes):
                    readings = self.flush()
            if self.opened is None:
                self.opened = now
            self._store.apply(changes, stream, now, notification.timestamp / 1e9)
        if changes.problems:
            self.problems += len(changes.problems)
            self.first_problem = self.first_problem or changes.problems[0]
        return readings

    def end(self, stream: GnmiStream) -> None:
        """Forget an ended stream's values, after reporting those in the open window."""
        if self.opened is None:
            self._store.forget(stream)
        else:
            self._ended.append(stream)

    def flush(self) -> list[Reading]:
        time, self.opened = self.opened, None
        if time is None:
            return []
        self._store.expire()
        self._store.repeat_zeros()
        reading = Reading(
            v=FORMAT_VERSION,
            time=time,
            source=SOURCE,
            device=self._device,
            kind="switch",
            fabric=self._fabric,
            interval=self._interval,
            rank=RANK,
            ports=self._ports.take(time),
            info=self._ports.device_info(),
        )
        while self._ended:
            self._store.forget(self._ended.pop())
        return [reading] if reading.ports else []
