"""The series of single ports, from a copy of the arrays, so that a slow scraper holds no lock."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.ports import INIT, UNKNOWN, UP
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.features.metrics.labels import INFO, PORT, PortLabels
from fabricmon.features.metrics.settings import Level
from fabricmon.features.metrics.text import SLICE, Family, lines
from fabricmon.model.signals import SIGNALS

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


def level_of(signal: str) -> Level:
    """The lowest level at which every port has this signal's series."""
    return "standard" if SIGNALS[signal].standard else "full"


def count_series(fabric: Fabric) -> dict[Level, int]:
    """What `standard` and `full` each add. Stale ports count, so an outage changes no level."""
    counts: dict[Level, int] = {"standard": (len(STATUS) - 1) * len(fabric.ports), "full": 0}
    for column, table in (*fabric.counters.items(), *fabric.gauges.items()):
        counts[level_of(column.name)] += table.used - 1
    return counts


@dataclass(frozen=True)
class Run:
    """Series of one family that differ only in their port."""

    labels: Array  # by row
    rows: Array
    values: Array  # one for each of `rows`
    more_labels: str = ""


Runs = dict[Family, list[Run]]


def copy_ports(fabric: Fabric, labels: PortLabels, level: Level, focus: Array, now: float) -> Runs:
    """Ports whose rows are in `focus` have every series. Nothing stale is passed off as current."""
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
    for column, table in sorted((fabric.counters | fabric.gauges).items(), key=_by_index):
        rows = rows_at[level_of(column.name)]
        slots = table.slot_map(len(usable))[rows]
        fresh = table.fresh_until[slots] >= now
        if not fresh.all():
            rows, slots = rows[fresh], slots[fresh]
        if counter := fabric.counters.get(column):
            values, scale = counter.total[slots], column.signal.scale
            values = values if scale == 1 else values / scale
            if counter.saturated.any():
                saturated[column.name].append(rows[counter.saturated[slots]])
        else:
            values = fabric.gauges[column].value[slots]
        index = f',{column.signal.index}="{column.index}"' if column.signal.index else ""
        runs[OF_SIGNAL[column.name]].append(Run(names, rows, values, index))
    for signal, stuck in saturated.items():
        rows = np.unique(np.concatenate(stuck))
        runs[SATURATED].append(Run(names, rows, np.ones_like(rows), f',signal="{signal}"'))
    return runs


def _by_index(item: tuple[Column, object]) -> int:
    return item[0].index or 0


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


def render_runs(families: Sequence[Family], fabrics: Sequence[Runs]) -> Iterator[bytes]:
    """A family's series must stand together, whichever fabric they are of."""
    for family in families:
        runs = [run for each in fabrics for run in each.pop(family, ()) if len(run.rows)]
        if runs:
            yield family.header
        for run in runs:
            for start in range(0, len(run.rows), SLICE):
                part = slice(start, start + SLICE)
                labels = run.labels[run.rows[part]]
                yield lines(family.name, labels, run.values[part], run.more_labels)
