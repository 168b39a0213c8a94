"""The path of a reading through a fabric: identify, count, record.

1. `identify` decides which device and ports the reading is about.
2. `count` turns their raw counters into increases, for thousands of ports at a time.
3. `record` notes what follows for devices and links, and tells the fabric's observer.

Only values wait for a batch. A port's status is recorded as soon as the port is identified,
because identifying the next port may depend on it.
"""

from functools import partial

from fabricmon.fabric.count.batch import BatchQueue
from fabricmon.fabric.identify import devices
from fabricmon.fabric.identify.ports import PortFinder
from fabricmon.fabric.ports import DeviceSource, Port, identity_of
from fabricmon.fabric.record.devices import record_device
from fabricmon.fabric.record.downs import note_cleared
from fabricmon.fabric.record.status import is_old_news, record_status
from fabricmon.fabric.record.values import record_increases, record_watch
from fabricmon.fabric.state import Fabric
from fabricmon.model.reading import PortReading, Reading


class IngestPipeline:
    """Takes readings into one fabric. Call `flush` after the last, to count what still waits."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self._batches = BatchQueue()
        fabric.count_pending = self._count_pending

    def take(self, reading: Reading) -> None:
        for admitted in devices.admit(self.fabric, reading):
            self._identify(admitted)

    def release(self, now: float) -> None:
        """Take the readings that were held back, and have now waited long enough."""
        for admitted in devices.release(self.fabric, now):
            self._identify(admitted)

    def flush(self) -> None:
        self._count_and_record()
        self.fabric.free_dropped_rows()

    def _identify(self, reading: Reading) -> None:
        if source := devices.identify_device(self.fabric, reading):
            restarted = record_device(self.fabric, source, reading)
            ports = _identify_ports(self.fabric, source, reading)
            if self._batches.add(source, reading, ports, restarted):
                self.flush()

    def _count_and_record(self) -> None:
        batches, self._batches = self._batches, BatchQueue()
        for batch in batches:
            record_watch(self.fabric, batch)
            for increases in batch.count(self.fabric, partial(note_cleared, self.fabric)):
                record_increases(self.fabric, batch, increases)

    def _count_pending(self, port: Port) -> None:
        if self._batches.holds(port.row):
            self._count_and_record()


def _identify_ports(
    fabric: Fabric, source: DeviceSource, reading: Reading
) -> dict[int, PortReading]:
    """Return the reported ports by row. Every port of every reading passes here."""
    by_row: dict[int, PortReading] = {}
    time, feeds, finder = reading.time, source.feeds, PortFinder(fabric, source, reading)
    for reported in reading.ports:
        feed = feeds.get(reported.name)
        if feed is None or time >= feed.time:  # a late reading says nothing of the status
            if not (feed and is_old_news(feed, reported)):
                if not (feed and feed.identified and feed.identity == identity_of(reported)):
                    feed = finder.identify(reported)
                if feed is None:
                    continue
                record_status(fabric, feed, reported, reading)
            feed.time = time
        by_row.setdefault(feed.port.row, reported)
    return by_row
