"""Tell a device that has restarted from a second machine with the same name.

Both send a new boot id, or come from a new agent, or have other adapters. The difference is that
after a restart the earlier machine is never heard again. So such a reading waits until the earlier
machine has reported again or has missed its turn. Of two machines, the first keeps the name.
"""

import math

from fabricmon.fabric.identify.ports import is_virtual
from fabricmon.fabric.identify.renames import note_replacement
from fabricmon.fabric.names import address_keys
from fabricmon.fabric.pace import overdue_after, stale_after
from fabricmon.fabric.ports import Device, DeviceSource, Duplicate
from fabricmon.fabric.state import Admission, Fabric, WaitingReading
from fabricmon.model.reading import Reading
from fabricmon.util.name_keys import device_key

MAX_DUPLICATES = 64  # that are remembered for one name
RECENT_SECONDS = 3600.0


def judge_machine(fabric: Fabric, device: Device, waiting: WaitingReading, now: float) -> Admission:
    """Decide whether a device's own reading comes from the machine that has this name."""
    reading = waiting.reading
    if device.duplicates and (known := _known_duplicate(device, reading)):
        return _judge_duplicate(fabric, device, known, reading)
    source = device.sources.get(reading.source)
    if source is None or (mark := _difference(source, reading)) is None:
        return "take"
    if reading.time < source.since:
        return "drop"  # it is late, from before the restart
    if waiting.last_heard is None:
        waiting.last_heard = source.heard
    if _last_sign_of_life(fabric, source, reading) > max(reading.time, waiting.last_heard):
        duplicate = Duplicate(mark, reading.time, reading.time, source.interval)
        _remember(device, duplicate)
        return _judge_duplicate(fabric, device, duplicate, reading)
    if not _is_accepted(source, reading) and now < source.heard + overdue_after(source.interval):
        return "wait"
    if now < reading.time + overdue_after(source.interval) and _awaits_addresses(source, reading):
        return "wait"
    if any(_may_be(duplicate, source, reading) for duplicate in device.duplicates):
        _forget_counters(fabric, device)
    note_replacement(fabric, device, reading)
    return "take"


def _remember(device: Device, duplicate: Duplicate) -> None:
    """Add a duplicate. If the list is full, first drop those that have stopped reporting."""
    if len(device.duplicates) >= MAX_DUPLICATES:
        horizon = duplicate.heard - stale_after(duplicate.interval)
        device.duplicates = [each for each in device.duplicates if each.heard >= horizon]
    if len(device.duplicates) < MAX_DUPLICATES:
        device.duplicates.append(duplicate)


def _last_sign_of_life(fabric: Fabric, source: DeviceSource, reading: Reading) -> float:
    """Return when the earlier machine last reported, even if from an agent with a new spool."""
    queue = fabric.waiting.get(device_key(reading.device), [])
    others = (each.reading for each in queue if each.reading.boot_id != reading.boot_id)
    times = [each.time for each in others if each.boot_id and each.boot_id == source.boot_id]
    return max([source.heard, *times])


def _may_be(duplicate: Duplicate, source: DeviceSource, reading: Reading) -> bool:
    """Return whether the reading may come from a refused machine that now looks different."""
    ruled_out = reading.boot_id == source.boot_id and duplicate.mark.startswith("boot id")
    return not ruled_out and reading.time - duplicate.heard < RECENT_SECONDS


def _stream(reading: Reading) -> str | None:
    return reading.sender.stream if reading.sender else None


def _first_address(reading: Reading) -> str | None:
    physical = (port for port in reading.ports if not is_virtual(port))
    return next((port.guid or port.mac for port in physical), None)


def _difference(source: DeviceSource, reading: Reading) -> str | None:
    """Describe how the reading's machine differs from the one that the source last heard."""
    if reading.boot_id and source.boot_id and reading.boot_id != source.boot_id:
        return f"boot id {reading.boot_id}"
    if source.stream and (stream := _stream(reading)) and stream != source.stream:
        return f"agent stream {stream}"
    if _has_other_adapters(source, reading):
        return f"adapter {_first_address(reading)}"
    return None


def _has_other_adapters(source: DeviceSource, reading: Reading) -> bool:
    """Return whether every known port has another address. Usually the first port settles it."""
    compared = False
    for port in reading.ports:
        feed = source.feeds.get(port.name)
        if feed is None or is_virtual(port):
            continue
        if feed.identity[:2] == (port.guid, port.mac):
            return False
        was, now = address_keys(*feed.identity[:2], ""), address_keys(port.guid, port.mac, "")
        if not was or not now or not set(was).isdisjoint(now):
            return False
        if any(address in each.addresses for each in source.device.ports for address in now):
            return False  # the device has numbered its adapters anew
        compared = True
    return compared


def _known_duplicate(device: Device, reading: Reading) -> Duplicate | None:
    marks = (
        f"boot id {reading.boot_id}",
        f"agent stream {_stream(reading)}",
        f"adapter {_first_address(reading)}",
    )
    return next((each for each in device.duplicates if each.mark in marks), None)


def _judge_duplicate(
    fabric: Fabric, device: Device, duplicate: Duplicate, reading: Reading
) -> Admission:
    """Refuse the second machine, until the first has gone and it takes over the name."""
    own = [source for source in device.sources.values() if not source.remote]
    source = device.sources.get(reading.source)
    longest_silence = stale_after(source.interval if source else duplicate.interval)
    if reading.time <= max((each.heard for each in own), default=-math.inf) + longest_silence:
        duplicate.heard = max(duplicate.heard, reading.time)
        fabric.refuse(reading.device, "duplicate_name")
        return "drop"
    device.duplicates = [each for each in device.duplicates if each is not duplicate]
    _forget_counters(fabric, device)
    return "take"


def _forget_counters(fabric: Fabric, device: Device) -> None:
    for port in device.ports:
        fabric.forget_baselines(port)


def _is_accepted(source: DeviceSource, reading: Reading) -> bool:
    """Return whether a faster source has already found the earlier machine gone."""
    machine = reading.boot_id, _stream(reading)
    return any(
        (other.boot_id, other.stream) == machine and other.since > source.heard
        for other in source.device.sources.values()
    )


def _awaits_addresses(source: DeviceSource, reading: Reading) -> bool:
    """Return whether a restarted source that gives no addresses must wait for one that does.

    Only that other source can tell whether a card was changed during the restart.
    """
    if reading.boot_id == source.boot_id or _first_address(reading):
        return False
    return any(
        other is not source
        and other.boot_id == source.boot_id
        and other.heard >= source.heard - stale_after(other.interval)
        and any(any(feed.identity[:2]) for feed in other.feeds.values())
        for other in source.device.sources.values()
    )
