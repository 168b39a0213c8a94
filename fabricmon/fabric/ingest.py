"""Take readings into a fabric. Facts are handled port by port, and only when they change."""

import statistics
from collections import Counter as Tally
from collections import defaultdict
from operator import attrgetter

from fabricmon.fabric.count.batch import Batch
from fabricmon.fabric.identify import admission
from fabricmon.fabric.identify.confinement import is_confined, refuse, screen
from fabricmon.fabric.identify.peers import unlink_confined_neighbours
from fabricmon.fabric.identify.ports import authority_of, identify
from fabricmon.fabric.names import address_keys
from fabricmon.fabric.pace import LONGEST_INFERRED_INTERVAL, stale_after
from fabricmon.fabric.ports import Device, DeviceSource, Port, Span
from fabricmon.fabric.record import downs
from fabricmon.fabric.record.status import apply_facts, known_text
from fabricmon.fabric.state import Fabric, SubnetState
from fabricmon.model.info import DEVICE_INFO
from fabricmon.model.reading import PortReading, Reading, Subnet

MAX_SOURCES_A_DEVICE = 16
MAX_PORTS_A_DEVICE = 4096
BATCH_PORTS = 8192  # enough to spread NumPy's cost a call
LONGEST_RESTART = 900.0

_facts = attrgetter(
    "guid", "mac", "aliases", "state", "speed_bps", "width", "peer", "info", "link_layer", "rail"
)
_IDENTITY = slice(3)  # of the facts


class IngestPipeline:
    """Values wait in batches until `flush`, or until there are enough of them."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self._batches: dict[tuple[str, int], list[Batch]] = defaultdict(list)
        self._depths: dict[DeviceSource, int] = {}
        self._waiting = 0
        fabric.count_pending = self._count_pending

    def take(self, reading: Reading) -> None:
        for admitted in admission.admit(self.fabric, reading):
            self._take(admitted)

    def release(self, now: float) -> None:
        """Take in the readings that `admission` has held back for long enough."""
        for admitted in admission.release(self.fabric, now):
            self._take(admitted)

    def _take(self, reading: Reading) -> None:
        fabric = self.fabric
        if not (opened := _open(fabric, reading)):
            return
        device, source = opened
        restarted = _hear(fabric, device, source, reading)
        rows, reported = _ports(fabric, device, source, reading)
        # A port's next sample goes into a later batch, since an array takes each port once.
        queue, depth = self._batches[reading.source, reading.rank], self._depths.get(source, 0)
        while depth < len(queue) and not queue[depth].taken.isdisjoint(rows):
            depth += 1
        if depth == len(queue):
            queue.append(Batch(reading.source, reading.rank))
        self._depths[source] = depth
        queue[depth].add(rows, reported, reading.time, source.interval, restarted)
        self._waiting += len(rows)
        if len(queue[0].rows) >= BATCH_PORTS or self._waiting >= 8 * BATCH_PORTS:
            self.flush()

    def flush(self) -> None:
        self._apply_batches()
        self.fabric.free_dropped_rows()

    def _count_pending(self, port: Port) -> None:
        if any(port.row in batch.taken for queue in self._batches.values() for batch in queue):
            self._apply_batches()

    def _apply_batches(self) -> None:
        queues = list(self._batches.values())
        self._batches.clear()
        self._depths.clear()
        self._waiting = 0
        for depth in range(max(map(len, queues), default=0)):
            for queue in queues:
                if depth < len(queue):
                    queue[depth].apply(self.fabric)


def _open(fabric: Fabric, reading: Reading) -> tuple[Device, DeviceSource] | None:
    device = fabric.ports.find_device(reading.device)
    source = device.sources.get(reading.source) if device else None
    if device and source:
        return device, source
    if device is None and max(len(fabric.ports), len(fabric.ports.devices)) >= fabric.max_ports:
        fabric.refused["too_many_ports"] += max(1, len(reading.ports))
        return None
    device = fabric.ports.device(reading.device)
    if len(device.sources) >= MAX_SOURCES_A_DEVICE:
        fabric.refused["too_many_sources"] += 1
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
    return device, device.sources.setdefault(reading.source, DeviceSource(device, reading.source))


def _hear(fabric: Fabric, device: Device, source: DeviceSource, reading: Reading) -> bool:
    """Note the reading's time and pace. Return whether the device has restarted."""
    time = reading.time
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
        _apply_device_info(fabric, device, reading)
    _note_machine(fabric, source, reading)
    source.heard, device.heard = time, max(device.heard, time)
    if reading.subnet and is_confined(reading):
        refuse(fabric, reading.device, "its view of the subnet")
    elif reading.subnet:
        _note_subnet(fabric, reading.subnet, reading, source.interval)
    return restarted


def _note_machine(fabric: Fabric, source: DeviceSource, reading: Reading) -> None:
    """Note the boot id and the agent, by which `admission` tells one machine from another."""
    if reading.boot_id and reading.boot_id != source.boot_id:
        source.boot_id, source.since = reading.boot_id, reading.time
        fabric.ports.note_boot_id(source.device, reading.boot_id)
    if sender := reading.sender:
        source.confined = sender.confined
        if sender.stream != source.stream:
            source.stream, source.since = sender.stream, reading.time


def _infer_interval(source: DeviceSource, gap: float) -> None:
    """The gap that has just ended counts only when it is short, or once it repeats."""
    source.gaps = [*source.gaps[-4:], gap]
    if len(source.gaps) > 1 or gap < stale_after(source.interval):
        source.interval = min(statistics.median_low(source.gaps), LONGEST_INFERRED_INTERVAL)
    source.regular = len(source.gaps) > 1


def _apply_device_info(fabric: Fabric, device: Device, reading: Reading) -> None:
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
    if subnet.name not in fabric.subnets and len(fabric.subnets) >= MAX_PORTS_A_DEVICE:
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


def _ports(
    fabric: Fabric, device: Device, source: DeviceSource, reading: Reading
) -> tuple[list[int], list[PortReading]]:
    """The row of each reported port, once its facts are up to date."""
    found: dict[int, PortReading] = {}
    time, feeds = reading.time, source.feeds
    shared: set[str] | None = None
    for reported in reading.ports:
        feed, facts = feeds.get(reported.name), _facts(reported)
        if feed and time < feed.time:
            found.setdefault(feed.port.row, reported)  # too late to say anything of its state
            continue
        if feed is None or feed.facts[_IDENTITY] != facts[_IDENTITY]:
            if feed is None and _is_full(fabric, device, source, reported):
                fabric.refused["too_many_ports"] += 1
                continue
            shared = _shared_addresses(reading) if shared is None else shared
            feed = identify(fabric, source, reported, reading, shared)
        port = feed.port
        if feed.facts != facts or (reported.state and reported.state != port.state):
            allowed = screen(fabric, feed, reported, time) if is_confined(reading) else reported
            apply_facts(fabric, feed, allowed, reading, source.interval)
            # A refused claim is judged again with each reading, as the other end may come to agree.
            feed.facts = facts if allowed is reported else facts[_IDENTITY]
            source.gives_state |= reported.state is not None
        feed.time = time
        found.setdefault(port.row, reported)
    return list(found), list(found.values())


def _is_full(fabric: Fabric, device: Device, source: DeviceSource, reported: PortReading) -> bool:
    if len(source.feeds) >= MAX_PORTS_A_DEVICE:
        return True
    return len(fabric.ports) >= fabric.max_ports and not fabric.ports.find_port(
        device.name, reported.name
    )


def _shared_addresses(reading: Reading) -> set[str]:
    uses = Tally(key for p in reading.ports for key in address_keys(p.guid, p.mac, p.name))
    return {address for address, count in uses.items() if count > 1}
