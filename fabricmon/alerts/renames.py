"""Keep the open alerts of a device that has been renamed."""

import copy
from collections.abc import Iterable, Iterator

from fabricmon.alerts.case import Case, StoredBasis, Update
from fabricmon.fabric.names import device_key
from fabricmon.fabric.ports import Device, FormerName


def follow_rename(cases: Iterable[Case], device: Device, former: FormerName) -> Iterator[Update]:
    """Give each alert the keys and port ids that the rules will find, and yield it to store.

    The tracker then sees the same fault with a new culprit, and tells the alert's receivers.
    """
    heirs = {old: new for _, old, new in former.ports}
    was, now = device_key(former.name), device_key(device.name)
    subjects = {f"port {old}": f"port {new}" for old, new in heirs.items()}
    subjects[f"device {was}"] = f"device {now}"

    def key(text: str) -> str:
        family, _, subject = text.partition(": ")
        subject = subjects.get(subject, subject).replace(f"module {was} ", f"module {now} ", 1)
        return f"{family}: {subject}"

    def bases(stored: list[StoredBasis]) -> list[StoredBasis]:
        return [(heirs.get(number, number), signal) for number, signal in stored]

    for case in cases:
        tracking = copy.copy(case.tracking)
        tracking.keys = [key(each) for each in tracking.keys]
        tracking.devices = [device.name if n == former.name else n for n in tracking.devices]
        tracking.port_ids = [heirs.get(number, number) for number in tracking.port_ids]
        tracking.victim_ids = [heirs.get(number, number) for number in tracking.victim_ids]
        tracking.rests_on = bases(tracking.rests_on)
        if tracking != case.tracking:
            case.tracking = tracking
            yield Update(copy.copy(case.alert), copy.copy(tracking), None)
