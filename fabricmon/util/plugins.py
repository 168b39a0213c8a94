"""Find collectors by name, importing only those that are asked for."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from fabricmon.model.collector import Collector

HOST_COLLECTORS = ("rdma", "ethtool", "optics")


@cache
def installed_collectors() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="fabricmon.collectors")}


def collector_class(name: str) -> type[Collector[Any]]:
    found: type[Collector[Any]] = installed_collectors()[name].load()
    return found
