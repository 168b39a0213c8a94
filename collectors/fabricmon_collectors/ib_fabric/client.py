"""Sends the queries of one sweep, in an order and at a pace that silent nodes cannot upset."""

import itertools
import time
from collections.abc import Iterator, Mapping
from typing import TypeVar

from fabricmon_collectors.ib_fabric.channel import Channel, LocalPort, QueryLimits
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.worker import (
    SUBNET_CLASS,
    VENDOR_CLASS,
    MadQuery,
    MadRoute,
    NodeRequest,
    Replies,
)

K = TypeVar("K")

# Subnet queries use VL15, which has no flow control. A burst would make switches drop the subnet
# manager's packets too.
SUBNET_WINDOW = 8
_MIN_SECONDS = 3.0  # for each step of a sweep, even if earlier steps used up its time
_MANAGER_TIMEOUT = 1.0  # a subnet manager is software, and may be busy routing
_MAX_SILENT = 200_000  # several kinds of query for each of a subnet's 49,151 LIDs


class SilentNodes:
    """Remembers, between sweeps, which nodes did not answer which kind of query.

    Each of them costs a whole timeout. They are asked last, and only as many in one sweep as the
    worker allows, so they take turns. One that missed only once goes first, as a lost packet
    must not cost it a long wait. Of the others, the one that has waited longest goes first.
    """

    def __init__(self) -> None:
        self._turns: dict[tuple[int, MadRoute, int], int] = {}
        self._counter = itertools.count(2)

    def order(self, mad_class: int, requests: Mapping[K, NodeRequest]) -> tuple[list[K], int]:
        """Return the keys in the order in which to ask, and how many at the end are silent."""
        turns = {
            key: self._turns.get((mad_class, route, queries[0][0]), 0)
            for key, (route, queries) in requests.items()
            if queries
        }
        return sorted(turns, key=turns.__getitem__), sum(map(bool, turns.values()))

    def record(self, mad_class: int, request: NodeRequest, answered: bool) -> None:
        route, queries = request
        key = mad_class, route, queries[0][0]
        was_silent = self._turns.pop(key, None)
        if not answered:
            self._turns[key] = next(self._counter) if was_silent else 1
            if len(self._turns) > _MAX_SILENT:
                del self._turns[next(iter(self._turns))]


class MadClient:
    """Sends and counts the management datagrams (MADs) of one sweep, within its limits.

    The caller gives each request a key, such as its endport, and gets the replies under that key.
    """

    def __init__(
        self,
        channel: Channel,
        port: LocalPort,
        settings: IbFabricSettings,
        seconds: float,
        silent: SilentNodes | None = None,
    ) -> None:
        self.queries = 0
        self.unanswered = 0  # nodes that did not answer a query, counted once per step
        self.is_multi_plane = port.plane is not None
        # On a multi-plane port, subnet queries cannot go by LID. They take these routes instead.
        self.directed_routes: Mapping[int, MadRoute] = {}
        self._channel = channel
        self._port = port
        self._settings = settings
        self._silent = silent or SilentNodes()
        self._ends_at = time.monotonic() + seconds

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self._ends_at

    def get(
        self, mad_class: int, query: MadQuery, routes: Mapping[K, MadRoute], slow: bool = False
    ) -> dict[K, bytes]:
        """Send one query to each node, and return the replies of those that gave one."""
        requests = {key: (route, (query,)) for key, route in routes.items()}
        return {key: reply for key, (reply,) in self.ask(mad_class, requests, slow) if reply}

    def ask(
        self, mad_class: int, requests: Mapping[K, NodeRequest], slow: bool = False
    ) -> list[tuple[K, Replies]]:
        """Return the replies to every request, in the order of the requests."""
        found = {key: replies for key, _, replies in self.stream(mad_class, requests, slow)}
        return [(key, found.get(key) or [None] * len(each[1])) for key, each in requests.items()]

    def stream(
        self, mad_class: int, requests: Mapping[K, NodeRequest], slow: bool = False
    ) -> Iterator[tuple[K, float, Replies]]:
        """Yield each node's replies as they arrive, with the delay before it was asked."""
        settings, port = self._settings, self._port
        window, m_key = settings.window, 0
        if mad_class == SUBNET_CLASS:
            if self.is_multi_plane:
                requests = self._directed(requests)
            port, window, m_key = port.smi, min(window, SUBNET_WINDOW), settings.key
        keys, silent = self._silent.order(mad_class, requests)
        batch = [requests[key] for key in keys]
        timeout = max(settings.timeout, _MANAGER_TIMEOUT) if slow else settings.timeout
        queries = sum(len(queries) for _, queries in batch)
        # A small step gets a short deadline, so that a hung worker is noticed soon.
        enough = _MIN_SECONDS + queries * timeout * (settings.retries + 1)
        deadline = max(_MIN_SECONDS, min(enough, self._ends_at - time.monotonic()))
        limits = QueryLimits(window, timeout, settings.retries, deadline, silent)
        for index, delay, replies in self._channel.ask(port, mad_class, batch, limits, m_key):
            self._silent.record(mad_class, batch[index], answered=replies[0] is not None)
            self.queries += len(replies)
            # A switch need not support the vendor class, so silence there is no error.
            self.unanswered += None in replies and mad_class != VENDOR_CLASS
            yield keys[index], delay, replies

    def _directed(self, requests: Mapping[K, NodeRequest]) -> dict[K, NodeRequest]:
        """Replace each LID by a directed route. A node that has none is not asked."""
        return {
            key: (route if isinstance(route, bytes) else self.directed_routes[route], queries)
            for key, (route, queries) in requests.items()
            if isinstance(route, bytes) or route in self.directed_routes
        }
