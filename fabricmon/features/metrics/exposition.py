"""What `/metrics` says of the fabrics and their ports."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fabricmon.detect.engine import Engine, Watched
from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.features.metrics import ports, summaries
from fabricmon.features.metrics.alerts import urgency
from fabricmon.features.metrics.focus import MAX_IN_FOCUS, Focus
from fabricmon.features.metrics.groups import Surveyor
from fabricmon.features.metrics.labels import PortLabels
from fabricmon.features.metrics.measures import ScrapeView
from fabricmon.features.metrics.settings import LEVELS, Level, MetricsSettings
from fabricmon.features.metrics.text import Family, Sample
from fabricmon.util.selector import DeviceSelector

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
        added.update(ports.count_series(fabric))
        added["rails"] += len(summaries.NICS) * len(fabric.rails.cells)
    totals = np.cumsum([added[level] for level in LEVELS])
    return LEVELS[int(np.flatnonzero(totals <= settings.max_series)[-1])]


class Exporter:
    """What is kept of one fabric from one scrape to the next."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.labels = PortLabels(watched.fabric)
        self.surveyor = Surveyor(watched.fabric)
        self.focus = Focus(watched.fabric)


class Exposition:
    def __init__(self) -> None:
        self._exporters: dict[str, Exporter] = {}

    def render(self, engine: Engine, settings: MetricsSettings, now: float) -> Iterator[bytes]:
        """Each step is short and must run on the fabrics' thread, which may change them between
        steps. A step that has nothing to say yet gives no bytes."""
        exporters = self._current_exporters(engine)
        fabrics = [each.watched.fabric for each in exporters]
        level = choose_level(fabrics, settings)
        yield DETAIL.text(((each,), each == level) for each in LEVELS)
        heard = {fabric.name: float(fabric.table.heard.max()) for fabric in fabrics}
        yield LAST_READING.text(((name,), time) for name, time in heard.items() if time > NEVER)
        yield DEVICES.text(sample for fabric in fabrics for sample in _devices(fabric))

        copies: list[ports.Runs] = []
        for exporter in exporters:
            room = max(2, MAX_IN_FOCUS // len(exporters))
            yield from _copy(exporter, engine.settings.rules, settings, level, room, now, copies)
        families = (*summaries.FAMILIES, *ports.STATUS, *ports.OF_SIGNAL.values())
        yield from ports.render_runs(families, copies)

    def _current_exporters(self, engine: Engine) -> list[Exporter]:
        known = self._exporters
        self._exporters = {
            name: known[name] if name in known and known[name].watched is each else Exporter(each)
            for name, each in engine.watched.items()
        }
        return list(self._exporters.values())


def _copy(
    exporter: Exporter,
    limits: LinkLimits,
    settings: MetricsSettings,
    level: Level,
    room: int,
    now: float,
    copies: list[ports.Runs],
) -> Iterator[bytes]:
    fabric = exporter.watched.fabric
    yield from exporter.surveyor.refresh()
    layout = exporter.surveyor.layout
    summariser = summaries.Summariser(ScrapeView(fabric, now, limits), layout)
    yield from summariser.work()

    open_alerts = sorted(
        exporter.watched.tracker.active.values(), key=lambda active: urgency(active.alert)
    )
    exporter.focus.update(open_alerts, summariser.worst, room, now)
    focus = exporter.focus.rows(DeviceSelector(settings.full_devices))
    nics = layout.nics
    hosts: Array = nics.hosts[np.isin(nics.rows, focus)] if level == "summary" else nics.hosts
    summariser.add_nics(np.flatnonzero(np.isin(nics.hosts, hosts)))
    copies.append(summariser.runs)
    del summariser  # its arrays need not outlive this step

    rows = np.flatnonzero(fabric.table.id) if level in ("standard", "full") else focus
    yield from exporter.labels.refresh(rows)
    copies.append(ports.copy_ports(fabric, exporter.labels, level, focus, now))
    yield b""


def _devices(fabric: Fabric) -> Iterator[Sample]:
    counts = Counter((device.kind, device.health) for device in fabric.ports.devices)
    for kind in ("host", "switch"):
        for health in ("alive", "doubtful", "down"):
            yield (fabric.name, kind, health), counts[kind, health]
