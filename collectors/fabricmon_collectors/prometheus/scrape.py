"""Reads a saved scrape: the text of an exporter's `/metrics`."""

import re
from collections import defaultdict

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from fabricmon.model.reading import DEFAULT_FABRIC
from fabricmon.model.saved import Parsed
from fabricmon_collectors.prometheus.exporters import find_exporters
from fabricmon_collectors.prometheus.mapping import resolve_mappings
from fabricmon_collectors.prometheus.naming import Namer
from fabricmon_collectors.prometheus.readings import Translator
from fabricmon_collectors.prometheus.series import Series

_SAMPLE = re.compile(r"([A-Za-z_:][\w:]*+)(?: ?\{.*\})?[ \t]++[^\s}]++(?: [\d.]++)?", re.ASCII)
_SIGN = re.compile(
    r'^ {0,40}(?:# TYPE \w++ [a-z]++|\w++\{\w++=".{0,2000}",?\} [^\s}]++(?: \d++)?) *+$',
    re.MULTILINE | re.ASCII,
)
# A scrape lacks the labels of its target. This stands in, as an address that a series may name.
_UNNAMED = "0.0.0.0"


def recognise(text: str) -> bool:
    return bool(_SIGN.search(text))


def parse(text: str) -> Parsed:
    parsed, lines = Parsed(), defaultdict(list)
    for number, line in enumerate(text.split("\n"), 1):
        if match := _SAMPLE.fullmatch(line.strip()):
            lines[match[1]].append((number, line))
        elif not line.lstrip().startswith("#"):
            parsed.skipped.append((number, line))
    namer = Namer(DEFAULT_FABRIC, None)
    for exporter in find_exporters(resolve_mappings({}), lines):
        metrics = dict.fromkeys([*exporter.meanings, *namer.name_metrics(exporter)])
        found = [
            each for name in metrics for line in lines.get(name, ()) for each in _read(line, parsed)
        ]
        namer.learn(exporter, found)
        own = (series for series in found if series.metric in exporter.meanings)
        parsed.readings += Translator(exporter, namer).readings(own)
    for reading in parsed.readings:
        reading.device = "" if reading.device == _UNNAMED else reading.device
        reading.time, reading.boot_id = 0, None
    parsed.skipped = sorted(set(parsed.skipped))
    return parsed


def _read(numbered: tuple[int, str], parsed: Parsed) -> list[Series]:
    try:
        (family,) = text_string_to_metric_families(numbered[1])
        name, labels, value = family.samples[0][:3]
        values = np.array([value], float)
    except (ValueError, IndexError, OverflowError):
        parsed.skipped.append(numbered)
        return []
    labels = {"instance": _UNNAMED, "source": _UNNAMED} | {k: v for k, v in labels.items() if v}
    return [Series(name, labels, np.zeros(1), values)]
