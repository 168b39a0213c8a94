"""Finds which exporters a server has data of, with their devices and scrape intervals."""

import math
import statistics
from collections.abc import Collection
from contextlib import suppress

from fabricmon_collectors.prometheus.client import Client, IncompleteError, TooLargeError
from fabricmon_collectors.prometheus.exporters import find_exporters
from fabricmon_collectors.prometheus.mapping import resolve_mappings
from fabricmon_collectors.prometheus.naming import Namer, Place
from fabricmon_collectors.prometheus.queries import Fetcher, Query, selector
from fabricmon_collectors.prometheus.samples import usual_interval
from fabricmon_collectors.prometheus.series import Series
from fabricmon_collectors.prometheus.settings import PrometheusSettings

SHORTEST_LISTING = 3600.0
DEVICES_TIMED = 3
NOTHING_KNOWN = (
    "It reads node_exporter's InfiniBand and ethtool collectors, rdma_exporter, the InfiniBand "
    "exporters, snmp_exporter, gnmic and UFM. Check the selector and the tenant, or add a mapping."
)


class Catalog:
    """The exporters that a server has, each with the means to fetch its series."""

    def __init__(
        self,
        client: Client,
        settings: PrometheusSettings,
        fabric: str,
        without: Collection[str] = (),
    ) -> None:
        """The mappings in `without` are not used."""
        self.namer = Namer(fabric, settings.host_label)
        self.fetchers: dict[str, Fetcher] = {}
        self._client, self._selector = client, settings.selector
        mappings = resolve_mappings(settings.mappings)
        self._mappings = {name: each for name, each in mappings.items() if name not in without}
        self._metrics: set[str] = set()

    def discover(self, start: float, end: float) -> None:
        """Add what the server has within a window."""
        self._metrics.update(self._client.metric_names(start, end))
        for exporter in find_exporters(self._mappings, self._metrics):
            known = self.fetchers.get(exporter.name)
            fetcher = known or Fetcher(self._client, exporter, self._selector)
            fetcher.exporter.meanings = exporter.meanings
            found = self._list(selector(exporter.heartbeats, *fetcher.matchers), start, end)
            self._learn_names(fetcher, start, end)
            self.namer.learn(exporter, found)
            places = [self.note(fetcher, series) for series in found]
            fetcher.ports = len({(each.device, each.port) for each in places if each})
            if fetcher.ports and not known:
                self.fetchers[exporter.name] = fetcher
                with suppress(IncompleteError):  # each device's own interval is learnt later
                    fetcher.interval = _scrape_interval(fetcher, start, end) or fetcher.interval

    def refresh_names(self, start: float, end: float) -> None:
        """Learn the names that held within a window, as an address may pass to another host."""
        for fetcher in self.fetchers.values():
            self._learn_names(fetcher, start, end)

    def note(self, fetcher: Fetcher, series: Series) -> Place | None:
        """Return what a series is about, and remember how to ask for its device.

        It returns None for a device with no known port, since every host has a boot time.
        """
        place, proves = (
            self.namer.place(fetcher.exporter, series),
            fetcher.exporter.stands_for_a_port,
        )
        if not place or not (place.device in fetcher.handles or proves(series.metric)):
            return None
        fetcher.handles.setdefault(place.device, set()).add(place.handle)
        return place

    def _learn_names(self, fetcher: Fetcher, start: float, end: float) -> None:
        metrics = sorted(self._metrics.intersection(self.namer.name_metrics(fetcher.exporter)))
        found = self._list(selector(metrics, self._selector), start, end) if metrics else []
        self.namer.learn(fetcher.exporter, found)

    def _list(self, series: str, start: float, end: float) -> list[Series]:
        try:
            return self._client.series(series, start, end)
        except TooLargeError:
            if end - start <= SHORTEST_LISTING:
                raise
        middle = (start + end) / 2
        return self._list(series, start, middle) + self._list(series, middle, end)


def _scrape_interval(fetcher: Fetcher, start: float, end: float) -> float | None:
    """Time the samples of a few devices, in the stretch of the window where they have most."""
    metric, intervals = fetcher.exporter.heartbeats, []
    step = min(max(math.ceil((end - start) / 100), 1800), 4 * 3600)
    for device in sorted(fetcher.handles)[:: max(len(fetcher.handles) // DEVICES_TIMED, 1)]:
        handles, count = tuple(sorted(fetcher.handles[device])), f"max(count_over_time($[{step}s]))"
        first = end - (end - start) // step * step
        counts = [
            (count_there, time)
            for name in metric
            for series in fetcher.fetch(Query((name,), first, end, step, count, handles))
            for count_there, time in zip(series.values, series.times, strict=True)
        ]
        if counts:
            until = float(max(counts)[1])
            found = fetcher.fetch(Query(tuple(metric), until - step, until, handles=handles))
            intervals += [each for series in found if (each := usual_interval(series.times))]
    return statistics.median_low(intervals) if intervals else None
