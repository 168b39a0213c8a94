"""Turns samples into readings with no server."""

from collections import defaultdict

import numpy as np

from fabricmon_collectors.prometheus.exporters import find_exporters
from fabricmon_collectors.prometheus.mapping import resolve_mappings
from fabricmon_collectors.prometheus.naming import Namer
from fabricmon_collectors.prometheus.readings import Translator
from fabricmon_collectors.prometheus.series import Series
from fabricmon_collectors.prometheus.settings import PrometheusSettings
from tests.support.backfill import Samples
from tests.support.prometheus import Scrape


def translate(samples, notes=None, **settings):
    settings = PrometheusSettings(url="http://127.0.0.1:1", **settings)
    found = defaultdict(list)
    for (metric, labels), points in samples.series.items():
        found[metric].append(Series(metric, dict(labels), *np.array(sorted(points), float).T))
    namer, readings = Namer("default", settings.host_label), []
    for exporter in find_exporters(resolve_mappings(settings.mappings), list(found)):
        own = [series for metric in exporter.meanings for series in found[metric]]
        namer.learn(exporter, own + [s for m in namer.name_metrics(exporter) for s in found[m]])
        translator = Translator(exporter, namer)
        readings += translator.readings(own)
        if notes is not None:
            notes += translator.notes
    return readings


def ports_in(text, target=None, **settings):
    """Read one scrape of a target, and return its ports by source, device and name."""
    samples = Samples()
    for each in Scrape("\n".join(map(str.strip, text.splitlines())) + "\n").samples:
        labels = (target or {"instance": "gpu-1:9100"}) | each.labels
        samples.add(each.name, 1000.0, each.value, **labels)
    readings = translate(samples, **settings)
    return {(r.source, r.kind, r.device, port.name): port for r in readings for port in r.ports}
