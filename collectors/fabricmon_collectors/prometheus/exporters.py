"""Finds which exporters have written a set of metrics, and what each of those metrics means."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.prometheus.mapping import CLOCKS, ExporterMapping, MetricMapping
from fabricmon_collectors.prometheus.tables import find_signals, look_up


class Meaning(NamedTuple):
    metric: MetricMapping
    field: str  # the signal or field that the metric feeds; empty if it has only facts
    factor: float  # what 1 in its value is in the unit of that field


@dataclass(eq=False)
class Exporter:
    name: str
    mapping: ExporterMapping
    meanings: dict[str, Meaning]  # by metric

    @property
    def source(self) -> str:
        return self.mapping.source or self.name

    @property
    def heartbeats(self) -> list[str]:
        """The metrics that show when a port was scraped."""
        for fields in (("tx_bytes",), ("state",), SIGNALS):
            if found := [name for name, each in self.meanings.items() if each.field in fields]:
                return found
        return []

    def stands_for_a_port(self, metric: str) -> bool:
        """Return whether a series proves its port. Every netdev of a host has a state."""
        meaning = self.meanings[metric]
        if self.mapping.table == "ethtool":
            return meaning.field in SIGNALS
        return meaning.field not in CLOCKS


def find_exporters(
    mappings: Mapping[str, ExporterMapping], metrics: Collection[str]
) -> list[Exporter]:
    """Return the exporters that may have written some of these metrics."""
    found = (Exporter(name, each, _meanings(each, metrics)) for name, each in mappings.items())
    return [each for each in found if any(map(each.stands_for_a_port, each.heartbeats))]


def _meanings(mapping: ExporterMapping, metrics: Collection[str]) -> dict[str, Meaning]:
    known = {name: found for name in sorted(metrics) if (found := _look_up(mapping, name))}
    counters = list(dict.fromkeys(each.counter for each in known.values() if each.counter))
    signals = find_signals(mapping.table, counters) if mapping.table else {}
    meanings = {}
    for name, metric in known.items():
        if not metric.counter:
            meanings[name] = Meaning(metric, metric.field, metric.scale)
        elif metric.counter in signals:
            signal, amount = signals[metric.counter]
            meanings[name] = Meaning(metric, signal, metric.scale * amount)
    return meanings


def _look_up(mapping: ExporterMapping, metric: str) -> MetricMapping | None:
    if metric in mapping.metrics:
        return mapping.metrics[metric]
    if not (mapping.table and mapping.prefix and (prefix := mapping.prefix.match(metric))):
        return None
    name = metric[prefix.end() :]
    for pattern, replacement in mapping.respell.items():
        name = pattern.sub(replacement, name)
    return look_up(mapping.table, name) if name else None
