"""Writes the queries about one exporter, and splits those that are too large for the server."""

import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from fabricmon.util.group_by import group_by
from fabricmon_collectors.prometheus.client import Client, IncompleteError, TooLargeError
from fabricmon_collectors.prometheus.exporters import Exporter
from fabricmon_collectors.prometheus.naming import Device
from fabricmon_collectors.prometheus.series import Series

MAX_SAMPLES = 500_000  # in one answer; a server allows 50 million by default
MAX_HANDLES = 200  # in one regular expression
REGROWTH = 1.02  # of the limit with each answer, since the server may only have been busy
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")

Handle = tuple[str, str]
T = TypeVar("T")


def selector(metrics: Collection[str], *matchers: str) -> str:
    names = f'__name__=~"{"|".join(metrics)}"' if len(metrics) > 1 else ""
    return ("" if names else min(metrics)) + "{" + ",".join(filter(None, (names, *matchers))) + "}"


def one_of(label: str, values: Collection[str]) -> str:
    pattern = "|".join(_SPECIAL.sub(r"\\\g<0>", value) for value in sorted(values))
    return f"{label}=~{json.dumps(pattern, ensure_ascii=False)}"


@dataclass(frozen=True)
class Query:
    """Asks for raw samples from `start` until before `end`, or for values at each `step`."""

    metrics: tuple[str, ...]
    start: float
    end: float
    step: float = 0.0
    expression: str = "$"  # `$` stands for the selector; a function takes only one metric
    handles: tuple[Handle, ...] | None = None  # all devices, by default


class Fetcher:
    """Fetches one exporter's series. It learns how much the server allows."""

    def __init__(self, client: Client, exporter: Exporter, matchers: str) -> None:
        self.client, self.exporter = client, exporter
        self.handles: dict[Device, set[Handle]] = {}
        self.ports = 0
        self.interval = 60.0  # between scrapes; discovery measures it
        skipped = exporter.mapping.skip_ports.items()
        self.matchers = (matchers, *(f"{name}!~{json.dumps(form)}" for name, form in skipped))
        self._limits = {False: float(MAX_SAMPLES), True: float(MAX_SAMPLES)}  # by `bool(step)`

    def handles_of(self, devices: Collection[Device]) -> tuple[Handle, ...] | None:
        """Return what selects these devices, or None if that is about as much as all of them."""
        if len(devices) > len(self.handles) / 2:
            return None
        return tuple(sorted({each for device in devices for each in self.handles[device]}))

    def fetch(self, query: Query) -> list[Series]:
        """Return all of the answer, or raise `IncompleteError`."""
        limits = dict(self._limits)
        try:
            return list(self._fetch(query))
        except IncompleteError:
            self._limits = limits  # size was not the cause
            raise

    def _fetch(self, query: Query) -> Iterator[Series]:
        kind, size, parts = bool(query.step), self._size(query), self._halves(query)
        handles = query.handles or ()
        if not query.metrics or query.handles == ():
            return
        if len(labels := group_by(handles, lambda handle: handle[0])) > 1:
            parts = [replace(query, handles=tuple(each)) for each in labels.values()]
        elif len(handles) > MAX_HANDLES:
            parts = [replace(query, handles=half) for half in _split(handles)]
        elif size <= self._limits[kind] or not parts:
            try:
                found = self._ask(query)
            except TooLargeError:
                if not parts:
                    raise
                self._limits[kind] = 0.6 * size
            else:
                self._limits[kind] = min(REGROWTH * self._limits[kind], MAX_SAMPLES)
                yield from found
                return
        for part in parts:
            yield from self._fetch(part)

    def _size(self, query: Query) -> float:
        """Estimate the samples of the answer."""
        share = len(query.handles) / max(len(self.handles), 1) if query.handles else 1
        return len(query.metrics) * max(self.ports * share, 1) * self._points(query)

    def _points(self, query: Query) -> float:
        return (query.end - query.start) / (query.step or self.interval) + 1

    def _halves(self, query: Query) -> list[Query]:
        """Split by metric first, since each series costs the server much, however short it is."""
        if len(query.metrics) > 1:
            return [replace(query, metrics=half) for half in _split(query.metrics)]
        handles = query.handles or tuple(sorted(set().union(*self.handles.values())))
        if len(handles) > 1 and self._points(query) < 30:
            return [replace(query, handles=half) for half in _split(handles)]
        if self._points(query) < 2:
            return []
        middle = (query.start + query.end) / 2
        if query.step:
            middle = query.start + (middle - query.start) // query.step * query.step
        return [replace(query, end=middle), replace(query, start=middle + query.step)]

    def _ask(self, query: Query) -> list[Series]:
        handles = query.handles or ()
        chosen = one_of(handles[0][0], [value for _, value in handles]) if handles else ""
        series = selector(query.metrics, *self.matchers, chosen)
        if query.step:
            expression = query.expression.replace("$", series)
            found = self.client.query_range(expression, query.start, query.end, query.step)
        else:
            # Versions differ on whether a range holds its first moment.
            seconds = math.ceil(query.end - query.start) + 1
            found = self.client.query(f"{series}[{seconds}s]", query.end)
            for each in found:
                first, last = each.times.searchsorted((query.start, query.end))
                each.times, each.values = each.times[first:last], each.values[first:last]
        if len(query.metrics) == 1:  # a function drops the name
            for each in found:
                each.metric = query.metrics[0]
        return [each for each in found if len(each.times) and each.metric in query.metrics]


def _split(items: tuple[T, ...]) -> tuple[tuple[T, ...], tuple[T, ...]]:
    return items[: len(items) // 2], items[len(items) // 2 :]
