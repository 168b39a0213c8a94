"""Keep the times at which each link dropped, but not those that routine work explains.

Routine work is a shutdown of the port, a restart of a device, or a reset of a host's NICs, as a
job's prolog may do. A reset is over in seconds, so it is known only by its traces: most of the
host's links drop at once, or a NIC's counters start again.
"""

from collections.abc import Iterable

from fabricmon.fabric.health.limits import MAX_DROP_AGE, MAX_DROPS
from fabricmon.fabric.pace import overdue_after, stale_after
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array

# Firmware and driver each retrain a link while their device starts.
STARTING_SECONDS = 90.0
# Errors are normal while a link trains.
TRAINING_SECONDS = 5.0
# No job ends and the next begins this quickly, so resets that are closer count as one.
RESET_GAP = 60.0
# One that goes on for longer than this is a fault, and excuses no more drops.
LONGEST_RESET = 600.0


def add_downs(fabric: Fabric, port: Port, times: list[float], count: int, gap: bool) -> None:
    """Record `count` drops of the port's link.

    `times` has one entry for each drop, up to `MAX_DROPS`. With `gap`, nobody watched when they
    happened, and each entry is the earliest possible time.
    """
    fabric.table.dropped_at[port.row] = max(fabric.table.dropped_at[port.row], times[-1])
    for host in (end.device for end in port.ends if end.device.kind == "host"):
        _note_joint_drop(fabric, host, times[-1])
    kept = [time for time in times if not is_excused(fabric, port, time)]
    _keep(fabric, port, sorted([*port.downs, *kept]))
    fabric.record("down", port, times[-1], count=count, excused=not kept, gap=gap)


def note_cleared(fabric: Fabric, rows: Array, times: Array) -> None:
    """Record that the traffic counters at these rows have started again.

    A NIC that is reset may forget the drop too, and show only the errors of its training. A tool
    that clears the counters again and again must not hide a bad link, so repeats excuse nothing.
    """
    table = fabric.table
    nics = table.on_host[rows]
    for row, time in zip(rows[nics].tolist(), times[nics].tolist(), strict=True):
        if not (port := fabric.ports.by_row[row]):
            continue
        apart, table.cleared_at[row] = time - table.cleared_at[row], time
        if apart > stale_after(table.interval[row]):
            table.training_until[row] = max(table.training_until[row], time + TRAINING_SECONDS)
        if apart > LONGEST_RESET:
            _note_reset(fabric, port, time, time)
        fabric.observer.changed(port)


def _note_joint_drop(fabric: Fabric, host: Device, time: float) -> None:
    """Take it for a reset if too many of the host's links have dropped to blame their cables."""
    table, links, dropped = fabric.table, 0, dict[Port, float]()
    for nic in host.ports:
        if table.is_cable[nic.row] and any(table.seen_up[end.row] for end in nic.ends):
            links += 1
            latest = float(max(table.dropped_at[end.row] for end in nic.ends))
            if abs(latest - time) <= _slack(fabric, nic):
                dropped[nic] = latest
    # Two links may share a module or a split cable, whose fault takes both down.
    sides = zip(*(nic.ends for nic in dropped), strict=False)
    serials = ([end.module_serial for end in side] for side in sides)
    shared = any(each[0] and len(set(each)) == 1 for each in serials)
    if len(dropped) >= max(2, min(links, 3), links / 2) and not shared:
        for nic in dropped:
            _note_reset(fabric, nic, min(dropped.values()), max(dropped.values()))


def _note_reset(fabric: Fabric, nic: Port, start: float, end: float) -> None:
    table, row = fabric.table, nic.row
    if start - table.reset_until[row] > max(RESET_GAP, _slack(fabric, nic)):
        table.reset_from[row] = start
    table.reset_until[row] = max(table.reset_until[row], end)
    drop_excused(fabric, [nic])
    fabric.observer.changed(nic)


def _slack(fabric: Fabric, port: Port) -> float:
    """Return how far apart the two ends of a link may date the same event."""
    watched = [end for end in port.ends if end.observed] or [port]
    return overdue_after(float(max(fabric.table.interval[end.row] for end in watched)))


def is_excused(fabric: Fabric, port: Port, time: float) -> bool:
    """Return whether routine work, at either end, explains a drop at this time."""
    slack = _slack(fabric, port)
    return any(
        end.shut.start - slack <= time <= end.shut.end + slack
        or end.device.outage.start - slack <= time <= end.device.outage.end + STARTING_SECONDS
        or _was_being_reset(fabric, end, time, slack)
        for end in port.ends
    )


def _was_being_reset(fabric: Fabric, nic: Port, time: float, slack: float) -> bool:
    start, end = fabric.table.reset_from[nic.row], fabric.table.reset_until[nic.row]
    return bool(start - slack <= time <= min(end, start + LONGEST_RESET) + slack)


def drop_excused(fabric: Fabric, ports: Iterable[Port]) -> None:
    """Forget the drops that are now explained. The cause is often seen after the drop."""
    for end in (end for port in ports for end in port.ends if end.downs):
        _keep(fabric, end, [time for time in end.downs if not is_excused(fabric, end, time)])


def forget_downs(fabric: Fabric, port: Port) -> None:
    for end in port.ends:
        _keep(fabric, end, [])


def _keep(fabric: Fabric, port: Port, times: list[float]) -> None:
    port.downs = tuple(time for time in times[-MAX_DROPS:] if time > times[-1] - MAX_DROP_AGE)
    fabric.table.down_count[port.row] = len(port.downs)
    fabric.observer.changed(port)
