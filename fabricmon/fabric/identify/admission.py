"""Hold back a reading until it is clear which device it is about.

Nearly every reading passes at once. One that may come from a renamed device, or from a second
machine with a known name, waits until the earlier machine has had its turn to report.
"""

import math
from collections.abc import Iterator

from fabricmon.fabric.identify.confinement import is_confined, refuse
from fabricmon.fabric.identify.duplicates import judge_machine
from fabricmon.fabric.identify.renames import judge_name
from fabricmon.fabric.ports import REMOTE_SOURCES
from fabricmon.fabric.state import Fabric, Verdict, WaitingReading
from fabricmon.model.reading import Reading
from fabricmon.util.name_keys import device_key

MAX_WAITING = 64  # readings of one name; counters are cumulative, so later ones make up for more


def admit(fabric: Fabric, reading: Reading) -> Iterator[Reading]:
    """Yield the readings that this one lets in. Take each in before asking for the next."""
    if is_confined(reading) and reading.source in REMOTE_SOURCES:
        refuse(fabric, reading.device, "its sweep of the fabric")
        return
    waiting, key = WaitingReading(reading), device_key(reading.device)
    queue = fabric.waiting.get(key, ())
    if 0 < len(queue) < MAX_WAITING:
        verdict: Verdict = "wait"  # its turn comes in the review
    else:
        verdict = _judge(fabric, waiting, reading.time)
    if verdict == "take" and not queue:
        yield reading
    elif verdict == "wait" and len(queue) >= MAX_WAITING:
        fabric.refused["duplicate_name"] += 1
    elif verdict != "drop":
        fabric.waiting.setdefault(key, []).append(waiting)
        yield from _review(fabric, key, reading.time)


def release(fabric: Fabric, now: float) -> Iterator[Reading]:
    """Yield the readings that have waited long enough."""
    for key in list(fabric.waiting):
        yield from _review(fabric, key, now)


def _review(fabric: Fabric, key: str, now: float) -> Iterator[Reading]:
    """Each reading that gets in may settle others. So only one at a time gets in by waiting."""
    queue = fabric.waiting[key]
    while queue:
        verdicts = (
            (position, verdict)
            for time in (-math.inf, now)
            for position, waiting in enumerate(queue)
            if (verdict := _judge(fabric, waiting, time)) != "wait"
        )
        position, verdict = next(verdicts, (0, "wait"))
        if verdict == "wait":
            return
        reading = queue.pop(position).reading
        if verdict == "take":
            yield reading
    del fabric.waiting[key]


def _judge(fabric: Fabric, waiting: WaitingReading, now: float) -> Verdict:
    reading = waiting.reading
    device = fabric.ports.find_device(reading.device)
    if not (device and device.name == reading.device and reading.source in device.sources):
        if (verdict := judge_name(fabric, device, reading, now)) != "take":
            return verdict
        before, device = device, fabric.ports.find_device(reading.device)
        if device is not before:
            return "take"
    if device and reading.source not in REMOTE_SOURCES:
        return judge_machine(fabric, device, waiting, now)
    return "take"
