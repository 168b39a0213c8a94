"""Lines up series as one table for each port, with a row for each time and no replicas."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.prometheus.exporters import Exporter
from fabricmon_collectors.prometheus.mapping import CLOCKS, FIELDS, fill
from fabricmon_collectors.prometheus.naming import MAX_NAME_LENGTH, Device, Namer, Place
from fabricmon_collectors.prometheus.series import Floats, Labels, Series

# Replicas scrape at different moments. A sample this soon after another is left out.
REPLICA_SHARE = 0.75  # of the interval
TOGETHER_SHARE = 0.05  # of the interval; samples of a port that are this close are one reading
NOT_COUNTED = 2.0**64  # all ones, rounded

Facts = tuple[tuple[str, str], ...]


class Column(NamedTuple):
    """One of: a counter of the mapping's table, a signal or field, or a set of facts."""

    counter: str = ""
    field: str = ""
    index: str | None = None  # type: ignore[assignment]  # hides tuple.index, which nobody needs
    facts: Facts = ()


SAMPLE_TIME = Column(field="sample_time")


class Track(NamedTuple):
    """The valid samples of one series, in the unit of its column."""

    times: Floats
    values: Floats
    series: Series


@dataclass(slots=True)
class PortSamples:
    place: Place
    tracks: dict[Column, list[Track]] = field(default_factory=lambda: defaultdict(list))
    proved: bool = False  # see `Exporter.stands_for_a_port`

    def drop(self, marks: Labels) -> None:
        """Drop the series that have all of these labels."""
        for column, tracks in list(self.tracks.items()):
            tracks[:] = [each for each in tracks if not _has(each.series, marks)]
            if not tracks:
                del self.tracks[column]

    def add_stamps(self, series: Series, unless: Labels) -> None:
        """Add a series whose values are the times at which the port was scraped."""
        if not (unless and _has(series, unless)):
            self.tracks[SAMPLE_TIME].append(Track(series.times, series.values, series))


def _has(series: Series, marks: Labels) -> bool:
    return marks.items() <= series.labels.items()


class Table(NamedTuple):
    columns: list[Column]
    times: Floats
    values: Floats  # a row for each time; NaN where a column has no sample


def sort_by_port(
    exporter: Exporter, found: Iterable[Series], namer: Namer
) -> dict[Device, dict[str, PortSamples]]:
    """Return the samples by device and port. Those of a whole device are under the name ""."""
    devices: dict[Device, dict[str, PortSamples]] = defaultdict(dict)
    for series in found:
        if not (place := namer.place(exporter, series)):
            continue
        ports = devices[place.device]
        port = ports.get(place.port) or ports.setdefault(place.port, PortSamples(place))
        port.proved |= exporter.stands_for_a_port(series.metric)
        metric = exporter.meanings[series.metric].metric
        values = series.values * metric.scale
        valid = np.abs(series.values) < NOT_COUNTED
        track = Track(series.times, values, series)
        if not valid.all():
            track = Track(series.times[valid], values[valid], series)
        for column in _columns(exporter, series) if len(track.times) else ():
            port.tracks[column].append(track)
    return {device: dict(sorted(devices[device].items())) for device in sorted(devices)}


def _columns(exporter: Exporter, series: Series) -> list[Column]:
    metric, labels = exporter.meanings[series.metric].metric, series.labels
    facts = tuple(
        (fact, labels[label][:MAX_NAME_LENGTH])
        for fact, label in metric.facts.items()
        if label in labels
    )
    columns = [Column(facts=facts)] if facts else []
    if metric.counter:
        columns.append(Column(counter=metric.counter))
    elif (name := fill(metric.to or "", labels)) in FIELDS and name not in dict(facts):
        index = labels.get(metric.index or "", "")
        if not metric.index:
            columns.append(Column(field=name))
        elif index.isascii() and index.isdigit() and len(index) < 4:
            columns.append(Column(field=name, index=str(int(index) + metric.index_offset)))
    return columns


def usual_interval(times: Floats) -> float | None:
    """Return the usual time between samples, without the jitter of scrapes."""
    steps = np.diff(times)
    if not len(steps := np.sort(steps[steps > 0])):
        return None
    return min(float(f"{steps[(len(steps) - 1) // 2]:.3g}"), 86400.0)


def line_up(port: PortSamples, interval: float, taken: dict[Column, float], after: float) -> Table:
    """Make a port's table from its samples that are later than `after`.

    `taken` has the time of each column's latest sample so far, and is brought up to date.
    """
    spacing, kept = REPLICA_SHARE * interval, {}
    chosen: dict[tuple[bytes, float], np.ndarray] = {}  # most columns have the same times
    for column, tracks in port.tracks.items():
        times, values = merge(tracks)
        earliest = max(taken.get(column, after), after) + max(spacing, 1e-4)
        if (key := (times.tobytes(), earliest)) not in chosen:
            chosen[key] = _spaced(times, earliest, spacing)
        if len(rows := chosen[key]):
            kept[column] = times[rows], values[rows]
            taken[column] = float(times[rows[-1]])
    return tabulate(kept, TOGETHER_SHARE * interval)


def tabulate(columns: dict[Column, tuple[Floats, Floats]], together: float) -> Table:
    distinct = {times.tobytes(): times for times, _ in columns.values()}
    times = np.unique(np.concatenate([np.empty(0), *distinct.values()]))
    times = times[_spaced(times, -np.inf, together)]
    table = np.full((len(times), len(columns)), np.nan)
    for position, (own, values) in enumerate(columns.values()):
        rows = slice(None) if len(own) == len(times) else np.searchsorted(times, own, "right") - 1
        table[rows, position] = values
    return Table(list(columns), times, table)


def merge(tracks: list[Track]) -> tuple[Floats, Floats]:
    """Join replicas, and the parts of a relabelled series. At one time, one of them always wins."""
    if len(tracks) == 1:
        return tracks[0].times, tracks[0].values
    ordered = sorted(tracks, key=lambda t: (t.series.metric, sorted(t.series.labels.items())))
    times, first = np.unique(np.concatenate([each.times for each in ordered]), return_index=True)
    return times, np.concatenate([each.values for each in ordered])[first]


def _spaced(times: Floats, earliest: float, spacing: float) -> np.ndarray:
    """Return the positions of the samples from `earliest` on that are `spacing` apart."""
    rows = np.arange(np.searchsorted(times, earliest), len(times))
    if (np.diff(times[rows]) >= spacing).all():
        return rows
    kept = []
    for row, time in zip(rows.tolist(), times[rows].tolist(), strict=True):
        if time >= earliest:
            kept.append(row)
            earliest = time + spacing
    return np.array(kept, int)


def find_namesake(exporter: Exporter, ports: Iterable[PortSamples]) -> Labels:
    """Return the labels that mark a second machine with this device's name, if there is one.

    Replicas of a traffic counter rise together. Those of two machines stay apart.
    """
    for tracks in (tracks for port in ports for tracks in port.tracks.values() if len(tracks) > 1):
        first, *others = sorted(tracks, key=lambda track: sorted(track.series.labels.items()))
        name = exporter.meanings[first.series.metric].field
        if name in CLOCKS or name not in SIGNALS or SIGNALS[name].topic != "traffic":
            continue
        for other in others:
            if other.series.metric == first.series.metric and _stay_apart(first, other):
                return dict(other.series.labels.items() - first.series.labels.items())
    return {}


def _stay_apart(one: Track, other: Track) -> bool:
    """Return whether one counter mostly lies outside the samples of the other around it."""
    within = (other.times > one.times[0]) & (other.times < one.times[-1])
    following, values = np.searchsorted(one.times, other.times[within]), other.values[within]
    # One more sample on each side allows for a slow scrape, or a cache.
    low = one.values[np.maximum(following - 2, 0)]
    high = one.values[np.minimum(following + 1, len(one.values) - 1)]
    apart = (values < 0.99 * low) | (values > 1.01 * high)
    return bool(len(apart) >= 2 and apart.mean() > 0.9)
