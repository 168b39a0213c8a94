"""Gather one switch's notifications into readings. No I/O: the caller says what time it is."""

from typing import Any

from fabricmon.model.reading import FORMAT_VERSION, Reading
from fabricmon_collectors.gnmi.decode import decode
from fabricmon_collectors.gnmi.paths import Node
from fabricmon_collectors.gnmi.ports import Ports
from fabricmon_collectors.gnmi.profile import Profile
from fabricmon_collectors.gnmi.store import Store, Stream

SOURCE = "gnmi"
RANK = 1  # above SNMP, which samples less exactly and knows fewer signals
SPREAD = 0.05  # of an interval: how long after its time a reading's values may have arrived


class Sampler:
    """A sample comes as a burst of notifications with no end mark, so a reading is what arrived
    within a short window, and carries the time at which that window opened."""

    def __init__(
        self, device: str, fabric: str, interval: float, profile: Profile, tree: Node
    ) -> None:
        self.profile = profile
        self.opened: float | None = None
        self.width = SPREAD * interval
        self.holding = False  # keep the window open, so that the first reading is whole
        self.problems = 0
        self.first_problem = ""
        self._device, self._fabric, self._interval = device, fabric, interval
        self._tree = tree
        self._store = Store(profile.queues)
        self._ports = Ports(self._store, profile, interval)
        self._ended: list[Stream] = []

    def receive(self, notification: Any, stream: Stream, now: float) -> list[Reading]:
        """Take a notification in. Returns the reading that had to end before it, if any."""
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

    def end(self, stream: Stream) -> None:
        """What the stream said is still reported in the open window, and never after."""
        if self.opened is None:
            self._store.forget(stream)
        else:
            self._ended.append(stream)

    def flush(self) -> list[Reading]:
        time, self.opened = self.opened, None
        if time is None:
            return []
        self._store.expire()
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
