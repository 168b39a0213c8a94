"""Reads the samples that a Prometheus server has gained since the last collection."""

import asyncio
import math

from fabricmon.model.collector import Collection, Collector, CollectorError, Context, Note
from fabricmon.model.errors import InputError
from fabricmon.model.past import Past
from fabricmon.util.text import counted
from fabricmon_collectors.prometheus.client import Client, IncompleteError
from fabricmon_collectors.prometheus.discovery import NOTHING_KNOWN, Catalog
from fabricmon_collectors.prometheus.mapping import OWN_OUTPUT
from fabricmon_collectors.prometheus.past import PrometheusPast
from fabricmon_collectors.prometheus.queries import Fetcher, Query
from fabricmon_collectors.prometheus.readings import Translator
from fabricmon_collectors.prometheus.settings import PrometheusSettings

DISCOVERY_SECONDS = 300.0
DISCOVERY_WINDOW = 1800.0
LATE_SECONDS = 45.0  # a sample has the time at which its scrape began, and is stored after its end
CATCH_UP_SECONDS = 600.0  # after a longer outage, the counters still have the increases


class PrometheusCollector(Collector[PrometheusSettings]):
    settings_model = PrometheusSettings

    def __init__(self, settings: PrometheusSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._client: Client | None = None
        self._catalog: Catalog | None = None
        self._translators: dict[Fetcher, Translator] = {}
        self._read_at: dict[Fetcher, float] = {}
        self._began_at = self._discovered_at = -math.inf
        self._running: asyncio.Task[Collection] | None = None

    def past(self, start: float, end: float, step: float | None) -> Past:
        client = Client(self.settings, patient=True)
        try:
            return PrometheusPast(client, self.settings, self.context.fabric, start, end, step)
        except BaseException:
            client.close()
            raise

    async def collect(self) -> Collection:
        # A thread cannot be cancelled, so the next collection takes up one that was too slow.
        self._running = self._running or asyncio.create_task(asyncio.to_thread(self._collect))
        await asyncio.wait([self._running])
        ended, self._running = self._running, None
        return ended.result()

    async def examine(self) -> list[Note]:
        return [
            Note(
                "ok",
                f"{each.exporter.name} gives {counted(each.ports, 'port')}",
            )
            for each in self._translators
        ]

    async def close(self) -> None:
        if self._running:
            self._running.cancel()
        if self._client:
            self._client.close()

    def _collect(self) -> Collection:
        now, collection = self.context.clock(), Collection()
        catalog = self._discover(now)
        for fetcher in list(catalog.fetchers.values()):
            if fetcher not in self._translators:
                # Samples must not seem more frequent than they arrive, or they would seem late.
                least = self.context.interval / 2
                self._translators[fetcher] = Translator(fetcher.exporter, catalog.namer, least)
            try:
                self._read(catalog, fetcher, now, collection)
            except IncompleteError as error:
                collection.errors += 1
                collection.notes.append(Note("warning", str(error), "None of it was used."))
        collection.targets = {self.settings.url: not collection.errors}
        collection.readings.sort(key=lambda reading: reading.time)
        return collection

    def _discover(self, now: float) -> Catalog:
        if not self._client or not self._catalog:
            try:
                self._client = Client(self.settings, patient=False)
            except InputError as error:
                raise CollectorError(str(error)) from None
            # The server may scrape this very hub, whose counts would then go round in a circle.
            self._catalog = Catalog(self._client, self.settings, self.context.fabric, [OWN_OUTPUT])
            self._began_at = now
        # Exporters that start along with the hub are found soon.
        wait = min(self._discovered_at - self._began_at, DISCOVERY_SECONDS)
        if not self._catalog.fetchers or now - self._discovered_at >= wait:
            self._discovered_at = now
            self._catalog.discover(now - DISCOVERY_WINDOW, now)
        if not self._catalog.fetchers:
            raise CollectorError(f"{self._client.name} has no known series", NOTHING_KNOWN)
        return self._catalog

    def _read(self, catalog: Catalog, fetcher: Fetcher, now: float, collection: Collection) -> None:
        translator, last = self._translators[fetcher], self._read_at.get(fetcher)
        known = (each.scrape_interval for each in translator.devices.values())
        interval = min(filter(None, known), default=0.0)
        if last is not None and now - last < interval / 2:
            return
        # A few samples of each series show its interval.
        start = now - 3.5 * fetcher.interval if last is None else last - LATE_SECONDS
        query = Query(tuple(fetcher.exporter.meanings), max(start, now - CATCH_UP_SECONDS), now)
        found, heartbeats = fetcher.fetch(query), fetcher.exporter.heartbeats
        places = (catalog.namer.place(fetcher.exporter, s) for s in found if s.metric in heartbeats)
        if any(place and place.device not in fetcher.handles for place in places):
            # Or a new host would first be known by its address, and then seem to fall silent.
            catalog.discover(now - DISCOVERY_WINDOW, now)
        collection.readings += translator.readings(found)
        collection.notes += translator.notes
        self._read_at[fetcher] = now
