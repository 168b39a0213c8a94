"""Record what a reading says of its device: when it was heard, restarts, and its subnet."""

import statistics

from fabricmon.fabric.identify.confinement import is_confined, refuse
from fabricmon.fabric.pace import LONGEST_INFERRED_INTERVAL, stale_after
from fabricmon.fabric.ports import Device, DeviceSource, Span
from fabricmon.fabric.record import downs
from fabricmon.fabric.record.status import known_text
from fabricmon.fabric.state import Fabric, SubnetState
from fabricmon.fabric.table import NEVER
from fabricmon.model.info import DEVICE_INFO
from fabricmon.model.reading import Reading, Subnet

MAX_SUBNETS = 4096
LONGEST_RESTART = 900.0


def record_device(fabric: Fabric, source: DeviceSource, reading: Reading) -> bool:
    """Record the reading's time and interval. Return whether the device has restarted."""
    device, time = source.device, reading.time
    if reading.interval:
        source.interval, source.regular = reading.interval, True
    elif reading.ports and (feed := source.feeds.get(reading.ports[0].name)) and time > feed.time:
        _infer_interval(source, time - feed.time)
    if time < source.heard:
        return False
    restarted = bool(reading.boot_id and source.boot_id and reading.boot_id != source.boot_id)
    if restarted:
        _note_restart(fabric, device, max(source.heard, time - LONGEST_RESTART), time)
    if restarted or reading.info:
        _note_info(fabric, device, reading)
    _note_machine(fabric, source, reading)
    if device.heard > NEVER and time - device.heard > stale_after(source.interval):
        device.silence = Span(device.heard, time)
    source.heard, device.heard = time, max(device.heard, time)
    if reading.subnet and is_confined(reading):
        refuse(fabric, reading.device, "its view of the subnet")
    elif reading.subnet:
        _note_subnet(fabric, reading.subnet, reading, source.interval)
    return restarted


def _note_machine(fabric: Fabric, source: DeviceSource, reading: Reading) -> None:
    """Note the boot id and the agent, which tell this machine from another with its name."""
    if reading.boot_id and reading.boot_id != source.boot_id:
        source.boot_id, source.since = reading.boot_id, reading.time
        fabric.ports.note_boot_id(source.device, reading.boot_id)
    if sender := reading.sender:
        source.confined = sender.confined
        if sender.stream != source.stream:
            source.stream, source.since = sender.stream, reading.time


def _infer_interval(source: DeviceSource, gap: float) -> None:
    """Estimate a source's interval. A long gap counts only once another has followed it."""
    source.gaps = [*source.gaps[-4:], gap]
    if len(source.gaps) > 1 or gap < stale_after(source.interval):
        source.interval = min(statistics.median_low(source.gaps), LONGEST_INFERRED_INTERVAL)
    source.regular = len(source.gaps) > 1


def _note_info(fabric: Fabric, device: Device, reading: Reading) -> None:
    info = known_text(reading.info, DEVICE_INFO)
    if not info.items() <= device.info.items():
        device.info.update(info)
        fabric.info_changes += 1
        for port in device.ports[:1]:
            fabric.observer.changed(port)


def _note_restart(fabric: Fabric, device: Device, start: float, end: float) -> None:
    outage = device.outage
    if outage.end >= start:  # already known, from its links or from another source
        device.outage = Span(min(outage.start, start), max(outage.end, end))
    else:
        device.outage = Span(start, end)
    downs.drop_excused(fabric, device.ports)
    for port in device.ports:
        port.swaps = 0
        fabric.record("restart", port, end)
        for each in port.ends:
            fabric.table.training_until[each.row] = end + downs.TRAINING_SECONDS


def _note_subnet(fabric: Fabric, subnet: Subnet, reading: Reading, interval: float) -> None:
    if subnet.name not in fabric.subnets and len(fabric.subnets) >= MAX_SUBNETS:
        return
    state = fabric.subnets.setdefault(subnet.name, SubnetState(subnet, reading.device))
    state.latest, state.reporter, state.heard = subnet, reading.device, reading.time
    state.fresh_until = reading.time + stale_after(interval)
    masters = [manager for manager in subnet.managers if manager.state == "master"]
    if not masters:
        state.masterless_since = state.masterless_since or reading.time
        return
    state.masterless_since = None
    if state.master and all(master.guid != state.master.guid for master in masters):
        state.former_master, state.failed_over_at = state.master, reading.time
        state.master = None
    state.master = state.master or masters[0]
