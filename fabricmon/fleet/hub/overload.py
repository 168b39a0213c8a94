"""Protect the hub when agents send more than it can take in.

First it defers: agents keep their readings and ask again. Those with a backlog are deferred first.
If that goes on, it sheds: late readings are thinned out before they are decoded.
"""

import logging
import math
from collections import OrderedDict
from collections.abc import Hashable
from enum import IntEnum

import msgspec

from fabricmon.fleet.transport.stream_receiver import Sifted
from fabricmon.fleet.transport.wire import Message, Route
from fabricmon.model.reading import Reading

log = logging.getLogger(__name__)

SHARE = 0.7  # of the event loop's time; the rest is for the rules, the history and the API
BURST_SECONDS = 10.0  # of work, as a whole fleet may report in the same second
# The share of the burst that must remain to admit a backlog, which keeps room for fresh readings.
# An agent that asks whether it may send needs a larger share, so that what it then sends gets in.
# The longer that it has waited, the less it needs.
BACKLOG_RESERVE, MIN_ASK_RESERVE, MAX_ASK_RESERVE = 0.3, 0.5, 0.9
CALM_SECONDS = 30.0  # the overload is over once nothing was deferred for this long
RECENT_INTERVALS = 3  # are never shed: a storm shows in two rates, which take three readings
THINNED_INTERVAL = 300.0
MAX_SERIES = 500_000


class LoadLevel(IntEnum):
    NONE = 0
    DEFERRING = 1
    SHEDDING = 2


class _Named(msgspec.Struct, gc=False):
    name: str


class _Header(msgspec.Struct, gc=False):
    """The fields that shedding needs, which decode several times faster than a whole reading."""

    time: float
    device: str
    source: str
    interval: float | None = None
    boot_id: str | None = None
    ports: list[_Named] = []


_decode_header = msgspec.json.Decoder(_Header).decode


def _header_of(line: bytes | Reading) -> _Header | Reading | None:
    try:
        return _decode_header(line) if isinstance(line, bytes) else line
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


class Overload:
    def __init__(self, shed_after: float) -> None:
        self.shed_after = shed_after
        self.level = LoadLevel.NONE
        self.shed = 0  # readings
        self._credit = BURST_SECONDS
        self._credited_at = self._began_at = self._deferred_at = -math.inf
        # When each deferred stream was first and last turned away, the longest waiting first.
        self._waiting: OrderedDict[Route, tuple[float, float]] = OrderedDict()
        self._kept: dict[Hashable, tuple[float, str | None]] = {}

    @property
    def is_prompt(self) -> bool:
        """Whether messages are unlikely to have waited in a queue."""
        return not self.level and self._credit > BACKLOG_RESERVE * BURST_SECONDS

    def spend(self, seconds: float) -> None:
        self._credit = max(self._credit - seconds, -BURST_SECONDS)

    def admits(self, message: Message, now: float) -> bool:
        self.review(now)
        if not message.record_count and not message.backlog:
            return True
        route = message.route
        if self._credit > self._reserve_for(message, route, now) * BURST_SECONDS:
            if message.record_count:
                self._waiting.pop(route, None)
            return True
        if not self.level:
            log.warning("More readings arrive than can be taken in; agents will keep them a while")
            self.level, self._began_at = LoadLevel.DEFERRING, now
        self._deferred_at = now
        self._waiting[route] = self._waiting.get(route, (now, now))[0], now
        return False

    def _reserve_for(self, message: Message, route: Route, now: float) -> float:
        """Return the share of the burst that must remain for this message to get in."""
        if not message.record_count:
            return MAX_ASK_RESERVE - (MAX_ASK_RESERVE - MIN_ASK_RESERVE) * self._rank(route, now)
        if message.backlog or route in self._waiting:
            return BACKLOG_RESERVE
        # When it sheds, all take turns, or the agents that are on time would starve the others.
        return MAX_ASK_RESERVE if self.level == LoadLevel.SHEDDING else 0.0

    def _rank(self, route: Route, now: float) -> float:
        """Return how long a stream has waited, from 0 for a new one to 1 for the longest."""
        while self._waiting:
            first, (since, asked) = next(iter(self._waiting.items()))
            if now - asked < CALM_SECONDS:
                waited = now - self._waiting.get(route, (now, now))[0]
                return waited / (now - since) if now > since else 0.0
            del self._waiting[first]
        return 0.0

    def review(self, now: float) -> None:
        self._credit = min(self._credit + SHARE * max(0.0, now - self._credited_at), BURST_SECONDS)
        self._credited_at = now
        if self.level and now - self._deferred_at >= CALM_SECONDS:
            log.info("The hub keeps up again")
            self.level = LoadLevel.NONE
            self._waiting.clear()
            self._kept.clear()
        elif (
            self.level == LoadLevel.DEFERRING
            and self._deferred_at - self._began_at >= self.shed_after
        ):
            log.error("Overloaded for %.0f s; thinning out late readings", now - self._began_at)
            self.level = LoadLevel.SHEDDING

    def sift(self, message: Message, lines: list[Sifted]) -> list[Sifted]:
        """Thin out late readings. Counters are cumulative, so no increase is lost."""
        if self.level < LoadLevel.SHEDDING or (message.record_count < 2 and not message.backlog):
            return lines
        if len(self._kept) > MAX_SERIES:
            self._kept.clear()
        skipped: dict[Hashable, int] = {}  # the latest line of each series
        kept = []
        for number, line in enumerate(lines):
            reading = _header_of(line)
            if reading is None or reading.interval is None:  # the latter tells of an event
                kept.append(number)
                continue
            first_port = reading.ports[0].name if reading.ports else ""
            # As a hash, so that long names take no room.
            series = hash((message.fabric, reading.device, reading.source, first_port))
            time, boot_id = self._kept.get(series, (-math.inf, reading.boot_id))
            late = message.sent_at - reading.time > RECENT_INTERVALS * reading.interval
            if late and boot_id == reading.boot_id and abs(reading.time - time) < THINNED_INTERVAL:
                skipped[series] = number
                continue
            before = skipped.pop(series, None)
            if before is not None and boot_id != reading.boot_id:
                kept.append(before)  # the last sight of counters that the restart has reset
            kept.append(number)
            self._kept[series] = reading.time, reading.boot_id
        if not message.backlog:  # nothing follows that would make up for them
            kept += skipped.values()
        self.shed += len(lines) - len(kept)
        return [lines[number] for number in sorted(kept)]
