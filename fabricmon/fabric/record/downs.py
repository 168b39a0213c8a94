"""Keep the times at which each link dropped, but not those that a shutdown or restart explains."""

import bisect
from collections.abc import Iterable

from fabricmon.fabric.health.limits import MAX_DROP_AGE, MAX_DROPS
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric

# Firmware and driver each retrain a link while their device starts.
STARTING_SECONDS = 90.0
# Errors are normal while a link trains.
TRAINING_SECONDS = 5.0


def add_downs(fabric: Fabric, port: Port, times: list[float], count: int, gap: bool) -> None:
    """Record `count` drops of the port's link.

    `times` has one entry for each drop, up to `MAX_DROPS`. With `gap`, nobody watched when they
    happened, and each entry is the earliest possible time.
    """
    kept = [time for time in times if not is_excused(fabric, port, time)]
    for time in kept:
        bisect.insort(port.downs, time)
    _keep(fabric, port, port.downs)
    fabric.record("down", port, times[-1], count=count, excused=not kept, gap=gap)


def is_excused(fabric: Fabric, port: Port, time: float) -> bool:
    """Return whether a shutdown or a restart, at either end, explains a drop at this time."""
    slack = overdue_after(float(max(fabric.table.interval[e.row] for e in port.ends if e.observed)))
    return any(
        end.shut.start - slack <= time <= end.shut.end + slack
        or end.device.outage.start - slack <= time <= end.device.outage.end + STARTING_SECONDS
        for end in port.ends
    )


def drop_excused(fabric: Fabric, ports: Iterable[Port]) -> None:
    """Forget the drops that are now explained. The cause is often seen after the drop."""
    for end in (end for port in ports for end in port.ends if end.downs):
        _keep(fabric, end, [time for time in end.downs if not is_excused(fabric, end, time)])


def forget_downs(fabric: Fabric, port: Port) -> None:
    for end in port.ends:
        _keep(fabric, end, [])


def _keep(fabric: Fabric, port: Port, times: list[float]) -> None:
    port.downs = [time for time in times[-MAX_DROPS:] if time > times[-1] - MAX_DROP_AGE]
    fabric.table.down_count[port.row] = len(port.downs)
    fabric.observer.changed(port)
