"""Decide which device a reading is about, and hold the reading back while that is unclear.

Nearly every reading is admitted at once. One that may come from a renamed device, or from a second
machine with a known name, waits until the earlier machine has had its turn to report.
"""

import math
from collections.abc import Iterator

from fabricmon.fabric.identify.confinement import is_confined, refuse
from fabricmon.fabric.identify.duplicates import judge_machine
from fabricmon.fabric.identify.peers import unlink_confined_neighbours
from fabricmon.fabric.identify.ports import authority_of
from fabricmon.fabric.identify.renames import judge_name
from fabricmon.fabric.ports import REMOTE_SOURCES, DeviceSource
from fabricmon.fabric.state import Admission, Fabric, WaitingReading
from fabricmon.model.reading import Reading
from fabricmon.util.name_keys import device_key

MAX_SOURCES_PER_DEVICE = 16
MAX_WAITING = 64  # readings of one name; more are dropped, and later counters make up for them


def admit(fabric: Fabric, reading: Reading) -> Iterator[Reading]:
    """Yield this reading, if it need not wait, and any waiting ones that it settles.

    The caller must ingest each reading before it asks for the next.
    """
    if is_confined(reading) and reading.source in REMOTE_SOURCES:
        refuse(fabric, reading.device, "its sweep of the fabric")
        return
    waiting, key = WaitingReading(reading), device_key(reading.device)
    queue = fabric.waiting.get(key, ())
    if 0 < len(queue) < MAX_WAITING:
        decision: Admission = "wait"  # its turn comes in the review
    else:
        decision = _judge(fabric, waiting, reading.time)
    if decision == "take" and not queue:
        yield reading
    elif decision == "wait" and len(queue) >= MAX_WAITING:
        fabric.refuse(reading.device, "duplicate_name")
    elif decision != "drop":
        fabric.waiting.setdefault(key, []).append(waiting)
        yield from _review(fabric, key, reading.time)


def release(fabric: Fabric, now: float) -> Iterator[Reading]:
    """Yield the readings that have waited long enough."""
    for key in list(fabric.waiting):
        yield from _review(fabric, key, now)


def _review(fabric: Fabric, key: str, now: float) -> Iterator[Reading]:
    """Yield the waiting readings of one name that can now be admitted.

    An admitted reading may settle the others. So those that need no more waiting go first, and only
    one at a time is admitted because its time is up.
    """
    queue = fabric.waiting[key]
    while queue:
        decisions = (
            (position, decision)
            for time in (-math.inf, now)
            for position, waiting in enumerate(queue)
            if (decision := _judge(fabric, waiting, time)) != "wait"
        )
        position, decision = next(decisions, (0, "wait"))
        if decision == "wait":
            return
        reading = queue.pop(position).reading
        if decision == "take":
            yield reading
    del fabric.waiting[key]


def _judge(fabric: Fabric, waiting: WaitingReading, now: float) -> Admission:
    reading = waiting.reading
    device = fabric.ports.find_device(reading.device)
    if not (device and device.name == reading.device and reading.source in device.sources):
        if (decision := judge_name(fabric, device, reading, now)) != "take":
            return decision
        before, device = device, fabric.ports.find_device(reading.device)
        if device is not before:
            return "take"
    if device and reading.source not in REMOTE_SOURCES:
        return judge_machine(fabric, device, waiting, now)
    return "take"


def identify_device(fabric: Fabric, reading: Reading) -> DeviceSource | None:
    """Find or add the reading's device, and return its source. Return None past a limit."""
    device = fabric.ports.find_device(reading.device)
    if device and (source := device.sources.get(reading.source)):
        return source
    if device is None and max(len(fabric.ports), len(fabric.ports.devices)) >= fabric.max_ports:
        fabric.refuse(reading.device, "too_many_ports", max(1, len(reading.ports)))
        return None
    device = fabric.ports.device(reading.device)
    if len(device.sources) >= MAX_SOURCES_PER_DEVICE:
        fabric.refuse(reading.device, "too_many_sources")
        return None
    if (authority := authority_of(reading)) > device.authority:
        if not device.self_reported:
            device.first_heard = reading.time
        device.name, device.kind, device.authority = reading.device, reading.kind, authority
        for port in device.ports:
            fabric.table.on_host[port.row] = device.kind == "host"
            fabric.observer.changed(port)
        fabric.layout += 1
        if device.kind == "host":
            unlink_confined_neighbours(fabric, device)
    return device.sources.setdefault(reading.source, DeviceSource(device, reading.source))
