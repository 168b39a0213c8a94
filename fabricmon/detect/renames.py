"""Keep the open alerts of a device that has been renamed."""

import copy
from collections.abc import Iterable, Iterator

from fabricmon.detect.active import ActiveAlert, Update
from fabricmon.detect.port_ids import renumbered
from fabricmon.fabric.ports import Device, FormerName
from fabricmon.util.name_keys import device_key


def follow_rename(
    open_alerts: Iterable[ActiveAlert], device: Device, former: FormerName
) -> Iterator[Update]:
    """Give each alert the keys and port ids that the rules will find, and yield it to store.

    The tracker then sees the same fault with a new culprit, and tells the alert's receivers.
    """
    heirs = {old: new for _, old, new in former.ports}
    was, now = device_key(former.name), device_key(device.name)

    def key(text: str) -> str:
        family, _, subject = text.partition(": ")
        subject = f"device {now}" if subject == f"device {was}" else subject
        return f"{family}: " + subject.replace(f"module {was} ", f"module {now} ", 1)

    for active in open_alerts:
        tracking = renumbered(active.tracking, heirs)
        tracking.keys = [key(each) for each in tracking.keys]
        tracking.devices = [device.name if n == former.name else n for n in tracking.devices]
        if tracking != active.tracking:
            active.tracking = tracking
            yield Update(copy.copy(active.alert), copy.copy(tracking), None)
