"""The series of single ports. They are rendered from a copy, so a slow scraper holds up nothing."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fabricmon.fabric.count.totals import Totals
from fabricmon.fabric.pace import SLOW_INTERVAL
from fabricmon.fabric.ports import INIT, UNKNOWN, UP, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array, Table, blank
from fabricmon.features.metrics.settings import Level
from fabricmon.features.metrics.text_format import Family, Run, Runs, pairs, rounded
from fabricmon.model.signals import SIGNALS
from fabricmon.util.name_keys import port_key

PORT = ("fabric", "device", "port")
PARTS = ("model", "firmware", "medium", "module_vendor", "module_part", "module_serial")
FACTS = ("role", "description", "netdev", "fec", *PARTS)
PLACE = ("rack", "unit")
INFO = (*PORT, "device_kind", "link_layer", "rail", "peer_device", "peer_port", *FACTS, *PLACE)

_MAX_FACT_LENGTH = 255
_PORTS_PER_STEP = 1024
PORT_INFO = Family("fabricmon_port_info", "The port's far end, rail and parts; always 1", INFO)
PORT_UP = Family("fabricmon_port_up", "Whether the port is up", PORT)
SPEED = Family("fabricmon_port_speed_bytes_per_second", "Line rate, while there is a link", PORT)
WIDTH = Family("fabricmon_port_width_lanes", "Lanes in use, while there is a link", PORT)
LAST_READING = Family(
    "fabricmon_port_last_reading_timestamp_seconds", "When the port was last read", PORT
)
SATURATED = Family(
    "fabricmon_port_saturated",
    "1 while this signal's counter stands at its ceiling, so that its increases are unknown",
    (*PORT, "signal"),
)
STATUS = (PORT_INFO, PORT_UP, SPEED, WIDTH, LAST_READING, SATURATED)
OF_SIGNAL = {
    name: Family(signal.metric, signal.help, (*PORT, signal.index) if signal.index else PORT)
    for name, signal in SIGNALS.items()
}
# Prometheus would take a slow source's counter for one that stands still and then leaps.
RATE_OF_SIGNAL = {
    name: Family(
        f"fabricmon_port_{name}_per_second",
        f"{SIGNALS[name].help}; the rate between a slow source's last two readings",
        family.labels,
    )
    for name, family in OF_SIGNAL.items()
    if family.type == "counter"
}
FAMILIES = (*STATUS, *OF_SIGNAL.values(), *RATE_OF_SIGNAL.values())


class PortLabels(Table):
    """The label text of each port, by row. It is kept from one scrape to the next."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.port = blank(b"", object)
        self.info = blank(b"", object)
        self.id = blank(0, np.int64)  # the port that the text is of; 0 if that port has no series
        self.layout = blank(-1, np.int64)
        self.facts = blank(0, np.int64)  # a hash of what the info text was made from

    def refresh(self, rows: Array) -> Iterator[bytes]:
        """Bring the text of these rows up to date, with a pause between slices.

        The fabric may change in a pause. `usable` then leaves out what no longer fits.
        """
        fabric = self._fabric
        self.reserve(fabric.table.capacity)
        changed = (self.layout[rows] != fabric.layout) | (self.id[rows] != fabric.table.id[rows])
        for due, work in ((rows[changed], self._name), (rows, self._describe)):
            for start in range(0, len(due), _PORTS_PER_STEP):
                work(fabric.ports.at(due[start : start + _PORTS_PER_STEP].tolist()))
                yield b""

    def usable(self) -> Array:
        """Return which rows have text that is about the port that is there now."""
        self.reserve(self._fabric.table.capacity)
        ids = self._fabric.table.id
        fits: Array = (self.id[: len(ids)] == ids) & (ids > 0)
        return fits

    def _name(self, ports: list[Port]) -> None:
        rows, fabric = [port.row for port in ports], self._fabric
        names = ((fabric.name, port.device.name, port.name) for port in ports)
        self.port[rows] = np.array([pairs(zip(PORT, each, strict=True)) for each in names], object)
        self.id[rows] = [0 if _has_lost_its_name(port) else port.id for port in ports]
        self.layout[rows] = fabric.layout

    def _describe(self, ports: list[Port]) -> None:
        fabric = self._fabric
        rows = [port.row for port in ports]
        shared = hash((fabric.layout, id(fabric.rails)))
        facts = [
            hash((shared, p.id, p.module_serial, *p.info.values(), *p.location.values()))
            for p in ports
        ]
        for n in np.flatnonzero(self.facts[rows] != facts).tolist():
            self.info[rows[n]] = pairs(zip(INFO, _info(fabric, ports[n]), strict=True))
        self.facts[rows] = facts


def _has_lost_its_name(port: Port) -> bool:
    """Return whether a restart gave this adapter's name, and so its series, to another."""
    holder = port.device.names.get(port_key(port.name), port)
    return holder is not port and holder.name == port.name


def _info(fabric: Fabric, port: Port) -> tuple[str, ...]:
    info = port.all_info
    return (
        *(fabric.name, port.device.name, port.name),
        *(port.device.kind or "", port.link_layer or "", fabric.rails.of(port) or ""),
        *((port.peer.device.name, port.peer.name) if port.peer else ("", "")),
        *(info.get(key, "")[:_MAX_FACT_LENGTH] for key in FACTS),
        *(port.location.get(key, "")[:_MAX_FACT_LENGTH] for key in PLACE),
    )


def level_of(signal: str) -> Level:
    """Return the lowest level at which every port has this signal's series."""
    return "standard" if SIGNALS[signal].standard else "full"


def count_series(fabric: Fabric) -> dict[Level, int]:
    """Count the series that each level adds. Stale ports count, so an outage changes no level."""
    counts: dict[Level, int] = {"standard": (len(STATUS) - 1) * len(fabric.ports), "full": 0}
    for column, gauge in fabric.gauges.items():
        counts[level_of(column.name)] += gauge.used - 1
    for column, counter in fabric.counters.items():
        rates = np.count_nonzero(_has_rate_series(counter.totals))
        counts[level_of(column.name)] += int(counter.ports + rates)
    return counts


def _has_rate_series(totals: Totals) -> Array:
    """Return, by slot, whether the source is slow. Most counters stay at 0, and need no rate."""
    needed: Array = (totals.interval >= SLOW_INTERVAL) & (totals.total > 0)
    return needed


def copy_ports(fabric: Fabric, labels: PortLabels, level: Level, focus: Array, now: float) -> Runs:
    """Copy the current values of the ports. Those whose rows are in `focus` get every series."""
    usable = labels.usable()
    everyone, chosen = np.flatnonzero(usable), focus[usable[focus]]
    rows_at = {
        "standard": everyone if level in ("standard", "full") else chosen,
        "full": everyone if level == "full" else chosen,
    }
    names = labels.port.copy()
    runs: Runs = defaultdict(list)
    _copy_status(runs, fabric, names, labels.info.copy(), rows_at["standard"], now)

    saturated: dict[str, list[Array]] = defaultdict(list)
    tables = fabric.counters | fabric.gauges
    for column, table in sorted(tables.items(), key=lambda item: item[0].index or 0):
        rows = rows_at[level_of(column.name)]
        fresh = table.read(rows, lambda each, at: each.fresh_until[at] >= now)
        rows = rows if fresh.all() else rows[fresh]
        index = f',{column.signal.index}="{column.index}"' if column.signal.index else ""
        if counter := fabric.counters.get(column):
            totals, slots = counter.totals, counter.totals.slots(rows)  # an idle one reads as 0
            values, scale = totals.total[slots], column.signal.scale
            values = values if scale == 1 else values / scale
            if totals.saturated.any():
                saturated[column.name].append(rows[totals.saturated[slots]])
            if (needed := _has_rate_series(totals)).any():
                slow = needed[slots]
                rates = rounded(totals.rates[0, slots[slow]].astype(float))
                runs[RATE_OF_SIGNAL[column.name]].append(Run(names, rows[slow], rates, index))
        else:
            values = fabric.gauges[column].read(rows, lambda each, at: each.value[at])
        runs[OF_SIGNAL[column.name]].append(Run(names, rows, values, index))
    for signal, stuck in saturated.items():
        rows = np.unique(np.concatenate(stuck))
        runs[SATURATED].append(Run(names, rows, np.ones_like(rows), f',signal="{signal}"'))
    return runs


def _copy_status(
    runs: Runs, fabric: Fabric, names: Array, info: Array, rows: Array, now: float
) -> None:
    table = fabric.table
    state = np.where(table.fresh_until[rows] >= now, table.state[rows], UNKNOWN)
    linked = (state == UP) | (state == INIT)
    speed, width, heard = table.speed_bps[rows] / 8, table.width[rows], table.heard[rows]
    for family, known, values in (
        (PORT_UP, state != UNKNOWN, state == UP),
        (SPEED, linked & (speed > 0), speed),
        (WIDTH, linked & (width > 0), width),
        (LAST_READING, heard > NEVER, heard),
    ):
        runs[family].append(Run(names, rows[known], values[known].astype(np.int64)))
    # A port that only its neighbour knows of is named in that neighbour's series.
    described = rows[(heard > NEVER) & info[rows].astype(bool)]
    runs[PORT_INFO].append(Run(info, described, np.ones_like(described)))
