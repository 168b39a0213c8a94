"""Tell a device that has restarted from a second machine with the same name.

Both send a new boot id, or come from a new agent, or have other adapters. The difference is that
after a restart the earlier machine is never heard again. So such a reading waits until the earlier
machine has reported again or has missed its turn. Of two machines, the first keeps the name.
"""

import math

from fabricmon.fabric.identity import is_virtual
from fabricmon.fabric.names import address_keys, device_key
from fabricmon.fabric.pace import overdue_after, stale_after
from fabricmon.fabric.ports import Device, Duplicate, Origin
from fabricmon.fabric.renames import note_replacement
from fabricmon.fabric.state import Fabric, Verdict, WaitingReading
from fabricmon.model.reading import Reading

MAX_DUPLICATES = 64  # that are remembered for one name
RECENT_SECONDS = 3600.0


def judge_machine(fabric: Fabric, device: Device, waiting: WaitingReading, now: float) -> Verdict:
    """Decide whether a device's own reading comes from the machine that has this name."""
    reading = waiting.reading
    if device.duplicates and (known := _known_duplicate(device, reading)):
        return _judge_duplicate(fabric, device, known, reading)
    origin = device.origins.get(reading.source)
    if origin is None or (mark := _difference(origin, reading)) is None:
        return "take"
    if reading.time < origin.since:
        return "drop"  # it is late, from before the restart
    if waiting.last_heard is None:
        waiting.last_heard = origin.heard
    if _last_sign_of_life(fabric, origin, reading) > max(reading.time, waiting.last_heard):
        duplicate = Duplicate(mark, reading.time, reading.time, origin.interval)
        _remember(device, duplicate)
        return _judge_duplicate(fabric, device, duplicate, reading)
    if not _is_accepted(origin, reading) and now < origin.heard + overdue_after(origin.interval):
        return "wait"
    if now < reading.time + overdue_after(origin.interval) and _awaits_addresses(origin, reading):
        return "wait"
    if any(_may_be(duplicate, origin, reading) for duplicate in device.duplicates):
        _forget_counters(fabric, device)
    note_replacement(fabric, device, reading)
    return "take"


def _remember(device: Device, duplicate: Duplicate) -> None:
    """Add a duplicate. A full list gives up only those that have stopped reporting."""
    if len(device.duplicates) >= MAX_DUPLICATES:
        horizon = duplicate.heard - stale_after(duplicate.interval)
        device.duplicates = [each for each in device.duplicates if each.heard >= horizon]
    if len(device.duplicates) < MAX_DUPLICATES:
        device.duplicates.append(duplicate)


def _last_sign_of_life(fabric: Fabric, origin: Origin, reading: Reading) -> float:
    """Return when the earlier machine last reported, even if from an agent with a new spool."""
    queue = fabric.waiting.get(device_key(reading.device), [])
    others = (each.reading for each in queue if each.reading.boot_id != reading.boot_id)
    times = [each.time for each in others if each.boot_id and each.boot_id == origin.boot_id]
    return max([origin.heard, *times])


def _may_be(duplicate: Duplicate, origin: Origin, reading: Reading) -> bool:
    """Return whether the reading may come from a refused machine that now looks different."""
    ruled_out = reading.boot_id == origin.boot_id and duplicate.mark.startswith("boot id")
    return not ruled_out and reading.time - duplicate.heard < RECENT_SECONDS


def _stream(reading: Reading) -> str | None:
    return reading.sender.stream if reading.sender else None


def _first_address(reading: Reading) -> str | None:
    physical = (port for port in reading.ports if not is_virtual(port))
    return next((port.guid or port.mac for port in physical), None)


def _difference(origin: Origin, reading: Reading) -> str | None:
    """Say how the reading's machine differs from the one that the origin last heard."""
    if reading.boot_id and origin.boot_id and reading.boot_id != origin.boot_id:
        return f"boot id {reading.boot_id}"
    if origin.stream and (stream := _stream(reading)) and stream != origin.stream:
        return f"agent stream {stream}"
    if _has_other_adapters(origin, reading):
        return f"adapter {_first_address(reading)}"
    return None


def _has_other_adapters(origin: Origin, reading: Reading) -> bool:
    """Return whether every known port has another address. Usually the first port settles it."""
    compared = False
    for port in reading.ports:
        feed = origin.feeds.get(port.name)
        if feed is None or is_virtual(port):
            continue
        if feed.identity[:2] == (port.guid, port.mac):
            return False
        was, now = address_keys(*feed.identity[:2], ""), address_keys(port.guid, port.mac, "")
        if not was or not now or not set(was).isdisjoint(now):
            return False
        if any(address in each.addresses for each in origin.device.ports for address in now):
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
) -> Verdict:
    """Refuse the second machine, until the first has gone and it takes over the name."""
    own = [origin for origin in device.origins.values() if not origin.remote]
    origin = device.origins.get(reading.source)
    patience = stale_after(origin.interval if origin else duplicate.interval)
    if reading.time <= max((each.heard for each in own), default=-math.inf) + patience:
        duplicate.heard = max(duplicate.heard, reading.time)
        fabric.refused["duplicate_name"] += 1
        return "drop"
    device.duplicates = [each for each in device.duplicates if each is not duplicate]
    _forget_counters(fabric, device)
    return "take"


def _forget_counters(fabric: Fabric, device: Device) -> None:
    for port in device.ports:
        fabric.forget_baselines(port)


def _is_accepted(origin: Origin, reading: Reading) -> bool:
    """Return whether a faster source has already found the earlier machine gone."""
    machine = reading.boot_id, _stream(reading)
    return any(
        (other.boot_id, other.stream) == machine and other.since > origin.heard
        for other in origin.device.origins.values()
    )


def _awaits_addresses(origin: Origin, reading: Reading) -> bool:
    """After a restart, a source with no addresses waits for the one that tells a changed card."""
    if reading.boot_id == origin.boot_id or _first_address(reading):
        return False
    return any(
        other is not origin
        and other.boot_id == origin.boot_id
        and other.heard >= origin.heard - stale_after(other.interval)
        and any(any(feed.identity[:2]) for feed in other.feeds.values())
        for other in origin.device.origins.values()
    )
