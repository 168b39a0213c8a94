"""Describe metrics for prometheus-client, which writes their text."""

from collections.abc import Iterable, Mapping

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

Sample = tuple[Mapping[str, str], float]


def metric_family(name: str, text: str, samples: Iterable[Sample]) -> Metric:
    """Make a counter if the name ends in `_total`, and otherwise a gauge."""
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(name.removesuffix("_total"), text, kind)
    for labels, value in samples:
        # A lone surrogate in one name is not UTF-8, and would fail the whole scrape.
        clean = {key: label.encode(errors="replace").decode() for key, label in labels.items()}
        family.add_sample(name, clean, float(value))
    return family


class Snapshot(Collector):
    """The families of one scrape. Those that share a name are joined, and empty ones left out."""

    def __init__(self, families: Iterable[Metric]) -> None:
        self._by_name: dict[str, Metric] = {}
        for family in families:
            if family.name in self._by_name:
                self._by_name[family.name].samples += family.samples
            elif family.samples:
                self._by_name[family.name] = family

    def collect(self) -> Iterable[Metric]:
        return self._by_name.values()


def render(families: Iterable[Metric]) -> bytes:
    """Write metrics in Prometheus's text format."""
    return generate_latest(Snapshot(families))
