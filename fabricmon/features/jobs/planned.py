"""Find the hosts whose faults are planned, because a maintenance window covers them."""

from collections.abc import Sequence

from fabricmon.detect.alert import Alert
from fabricmon.fabric.patterns import device_matches
from fabricmon.features.oncall.cover import Cover
from fabricmon.features.oncall.grouped import Subject, devices_of


def planned_hosts(
    alert: Alert, others: Sequence[Subject], windows: Sequence[Cover]
) -> dict[str, bool]:
    """Return the devices whose whole part in the alert is covered, and whether a window names each.

    `others` share the alert with its culprit, and `windows` are those in force on its fabric.
    """
    culprit = windows[0].fabric.ports.find(alert.culprit) if windows else None
    if culprit is None:
        return {}
    planned: dict[str, bool] = {}
    unplanned: set[str] = set()
    for subject in (culprit, *others):
        covering = [window.silence for window in windows if window.takes(alert, subject)]
        for name in (device.name for device in devices_of(subject)):
            named = any(each.device and device_matches(each.device, name) for each in covering)
            planned[name] = planned.get(name, True) and named
            if not covering:
                unplanned.add(name)
    return {name: named for name, named in planned.items() if name not in unplanned}
