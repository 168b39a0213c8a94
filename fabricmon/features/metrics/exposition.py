"""Choose which series of the fabrics and their ports a scrape gets, and render them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from fabricmon.detect.active import ActiveAlert
from fabricmon.detect.engine import Engine, Watched
from fabricmon.fabric.health.port_limits import LimitsFor
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.features.metrics import port_series, summaries
from fabricmon.features.metrics.alert_series import urgency
from fabricmon.features.metrics.measures import ScrapeView
from fabricmon.features.metrics.port_series import PortLabels
from fabricmon.features.metrics.scopes import LayoutCache
from fabricmon.features.metrics.settings import LEVELS, Level, MetricsSettings
from fabricmon.features.metrics.text_format import Family, Runs, Sample, render_runs
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.util.selector import DeviceSelector, Selector

MAX_IN_FOCUS = 500  # in all fabrics together
LINGER_SECONDS = 3600.0  # shows what became of a link, and keeps series from coming and going
_MAX_OF_AN_ALERT = 16  # a dead switch must not take up all the room
DETAIL = Family("fabricmon_metrics_detail", "1 for the level of detail in force", ("level",))
LAST_READING = Family(
    "fabricmon_fabric_last_reading_timestamp_seconds",
    "When any of the fabric's ports was last read",
    ("fabric",),
)
DEVICES = Family(
    "fabricmon_fabric_devices",
    "Hosts and switches, by whether they are `alive`, `doubtful` or `down`",
    ("fabric", "device_kind", "health"),
)


def choose_level(fabrics: Sequence[Fabric], settings: MetricsSettings) -> Level:
    if settings.detail != "auto":
        return settings.detail
    added: Counter[Level] = Counter()
    for fabric in fabrics:
        added.update(port_series.count_series(fabric))
        added["rails"] += len(summaries.NICS) * len(fabric.rails.cells)
    totals = np.cumsum([added[level] for level in LEVELS])
    return LEVELS[int(np.flatnonzero(totals <= settings.max_series)[-1])]


class Focus:
    """The ports that have every series at any level, so that a faulty link can be seen."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._until: dict[Port, float] = {}

    def update(
        self, firing: Iterable[ActiveAlert], worst: Iterable[list[int]], room: int, now: float
    ) -> None:
        """Take in both ends of the links at fault, and then those of the worst links."""
        ports = self._fabric.ports
        ids = (n for active in firing for n in active.tracking.port_ids[:_MAX_OF_AN_ALERT])
        at_fault = filter(None, map(ports.by_id.get, ids))
        ranked = ports.at(filter(None, chain.from_iterable(zip_longest(*worst))))
        ends = (end for port in islice(chain(at_fault, ranked), 2 * room) for end in port.ends)
        until = dict.fromkeys(ends, now + LINGER_SECONDS)
        for port, time in self._until.items():
            if time > now:
                until.setdefault(port, time)
        self._until = dict(islice(until.items(), room))

    def rows(self, full_devices: Selector) -> Array:
        directory = self._fabric.ports
        ports = [port for port in self._until if directory.holds(port)]
        if full_devices:
            devices = (each for each in directory.devices if full_devices.matches(each.name))
            ports += [port for device in devices for port in device.ports]
        return np.unique(np.array([port.row for port in ports], np.intp))


class FabricExporter:
    """What is kept of one fabric from one scrape to the next."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.labels = PortLabels(watched.fabric)
        self.layouts = LayoutCache(watched.fabric)
        self.focus = Focus(watched.fabric)

    def copy(
        self,
        limits_for: LimitsFor,
        settings: MetricsSettings,
        level: Level,
        room: int,
        now: float,
        copies: list[Runs],
    ) -> Iterator[bytes]:
        """Add this fabric's series to `copies`, in steps. `room` bounds the ports in focus."""
        fabric = self.watched.fabric
        yield from self.layouts.refresh()
        layout = self.layouts.layout
        summariser = summaries.Summariser(ScrapeView(fabric, now, limits_for), layout)
        yield from summariser.work()

        firing = sorted(self.watched.tracker.active.values(), key=lambda each: urgency(each.alert))
        self.focus.update(firing, summariser.worst.values(), room, now)
        focus = self.focus.rows(DeviceSelector(settings.full_devices))
        hosts = layout.nic_hosts
        wanted = hosts[np.isin(layout.nic_rows, focus)] if level == "summary" else hosts
        summariser.add_nics(np.flatnonzero(np.isin(hosts, wanted)))
        copies.append(summariser.runs)
        del summariser  # its arrays need not outlive this step

        rows = np.flatnonzero(fabric.table.id) if level in ("standard", "full") else focus
        yield from self.labels.refresh(rows)
        copies.append(port_series.copy_ports(fabric, self.labels, level, focus, now))
        yield b""


class Exposition:
    def __init__(self) -> None:
        self._exporters: dict[str, FabricExporter] = {}

    def render(
        self,
        engine: Engine,
        settings: MetricsSettings,
        now: float,
        within: Confinement = UNCONFINED,
    ) -> Iterator[bytes]:
        """Render the fabrics in short steps. A step with nothing to send yet gives no bytes.

        The steps must run on the fabrics' thread, which may change them between two steps.
        """
        # The level and the focus are shared by all scrapes, so they follow from all fabrics.
        every = self._current_exporters(engine)
        level = choose_level([each.watched.fabric for each in every], settings)
        exporters = [each for each in every if within.has_fabric(each.watched.fabric.name)]
        fabrics = [each.watched.fabric for each in exporters]
        yield DETAIL.text(((each,), each == level) for each in LEVELS)
        heard = {fabric.name: float(fabric.table.heard.max()) for fabric in fabrics}
        yield LAST_READING.text(((name,), time) for name, time in heard.items() if time > NEVER)
        yield DEVICES.text(sample for fabric in fabrics for sample in _devices(fabric))

        copies: list[Runs] = []
        for exporter in exporters:
            room = max(2, MAX_IN_FOCUS // len(every))
            yield from exporter.copy(engine.settings.limits_for, settings, level, room, now, copies)
        yield from render_runs((*summaries.FAMILIES, *port_series.FAMILIES), copies)

    def _current_exporters(self, engine: Engine) -> list[FabricExporter]:
        known = self._exporters
        self._exporters = {
            name: known[name]
            if name in known and known[name].watched is each
            else FabricExporter(each)
            for name, each in engine.watched.items()
        }
        return list(self._exporters.values())


def _devices(fabric: Fabric) -> Iterator[Sample]:
    counts = Counter((device.kind, device.health) for device in fabric.ports.devices)
    for kind in ("host", "switch"):
        for health in ("alive", "doubtful", "down"):
            yield (fabric.name, kind, health), counts[kind, health]
