"""Find the links in a job's scope that dropped, and tell whether a link, switch or host failed."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from fabricmon.fabric.names import Place
from fabricmon.features.explain.clues import READING_LAG, Clue, Weight
from fabricmon.features.explain.scope import TOGETHER, Scope
from fabricmon.features.explain.traffic import Traffic
from fabricmon.model.duration import format_duration
from fabricmon.storage.history.intervals import DOWN, OUTAGE, SHUT
from fabricmon.storage.tables import events

RESTART_SECONDS = 3600.0  # how long a host may take to come back
# With a smaller share of a switch's uplinks missing, the rest have room for their traffic.
LEAST_LOST_SHARE = 0.1
MAX_DROPS_OF_A_LINK = 20


class Drop(NamedTuple):
    start: float
    end: float  # the same, if no reading found the link down
    seen_by: frozenset[int]  # the ports that reported it
    shut: bool = False


class Drops:
    """The drops in a window. `clues` has those of the fabric, and `host_clues` those of hosts."""

    def __init__(self, connection: sa.Connection, scope: Scope, traffic: Traffic) -> None:
        self._scope, self._traffic = scope, traffic
        self._by_link: dict[int, list[Drop]] = {}  # by the lower id of its two ports
        self._outages: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._restarts = self._load_times(connection, "restart", RESTART_SECONDS)
        self._resets = self._load_times(connection, "reset", 2 * TOGETHER)
        self._load_drops(connection)
        self.clues: list[Clue] = []
        self.host_clues: list[Clue] = []
        for link in scope.links.tolist():
            for drop in self._of(link)[-MAX_DROPS_OF_A_LINK:]:
                if drop.start < scope.end:
                    self._judge(link, drop)
        for host in sorted(scope.hosts & self._restarts.keys()):
            for time in self._restarts[host]:
                if time < scope.end and not self._is_known(self.host_clues, host, time, time):
                    self.host_clues.append(
                        self._clue(Place(host), time, time, f"{host} restarted.")
                    )

    def _key(self, port_id: int) -> int:
        return min(port_id, int(self._scope.peer[port_id]) or port_id)

    def _of(self, port_id: int) -> list[Drop]:
        return self._by_link.get(self._key(port_id), [])

    def _load_times(
        self, connection: sa.Connection, kind: str, beyond: float
    ) -> dict[str, list[float]]:
        """Return when each device had an event of this kind, also for a while after the window."""
        scope, times = self._scope, defaultdict(set)
        within = events.c.time.between(scope.start, scope.end + beyond)
        for port_id, time, _ in scope.catalog.events(connection, kind, within):
            if port := scope.ports.get(scope.catalog.survivor(port_id)):
                times[port.device].add(time)
        return {device: sorted(own) for device, own in times.items()}

    def _load_drops(self, connection: sa.Connection) -> None:
        scope, found = self._scope, defaultdict(list)
        for kind, stored in scope.coverage.load_intervals(connection, (DOWN, SHUT, OUTAGE)).items():
            own = scope.coverage.inherited(stored)
            for port_id, start, end in zip(own.owners.tolist(), own.starts, own.ends, strict=True):
                if kind == OUTAGE:
                    self._outages[scope.ports[port_id].device].append((start, end))
                else:
                    seen = Drop(start, end, frozenset([port_id]), kind == SHUT)
                    found[self._key(port_id)].append(seen)
        within = events.c.time >= scope.start, events.c.time < scope.end + TOGETHER
        for port_id, time, detail in scope.catalog.events(connection, "down", *within):
            # Across a gap, nobody knows when it happened.
            if port_id < scope.catalog.size and not json.loads(detail).get("gap"):
                port_id = scope.catalog.survivor(port_id)
                found[self._key(port_id)].append(Drop(time, time, frozenset([port_id])))
        self._by_link = {key: list(self._merged(drops)) for key, drops in found.items()}

    def _merged(self, drops: list[Drop]) -> Iterator[Drop]:
        """Join what the two ends, and their states and counters, say of one drop."""
        current, *rest = sorted(drops, key=lambda each: each.start)
        for each in rest:
            is_new_end = current.seen_by.isdisjoint(each.seen_by)
            is_alike = (each.start == each.end) == (current.start == current.end)
            if each.start > current.end + (TOGETHER if is_new_end or not is_alike else 0):
                yield current
                current = each
                continue
            # A host is read more often than its switch, so it knows the time better.
            is_host = is_new_end and self._scope.ports[min(each.seen_by)].on_host
            start = each.start if is_host and _coincide(each, current) else current.start
            end = max(start, current.end, each.end if each.end > each.start else start)
            current = Drop(start, end, current.seen_by | each.seen_by, current.shut or each.shut)
        yield current

    def _together(self, device: str, drop: Drop) -> list[Drop]:
        """Return a drop for each of the device's links that went down at about the same time."""
        near = (
            next((each for each in self._of(port.port_id) if _coincide(each, drop)), None)
            for port in self._scope.cables[device]
        )
        return [each for each in near if each]

    def _judge(self, link: int, drop: Drop) -> None:
        scope = self._scope
        near, far = scope.ports[link], scope.ports.get(int(scope.peer[link]))
        if drop.shut and drop.start <= scope.start:
            return  # it was taken out of use before the job
        if near.on_host and (text := self._host_failure(near.device, drop)):
            if not self._is_known(self.host_clues, near.device, drop.start, drop.end):
                self.host_clues.append(self._clue(Place(near.device), drop.start, drop.end, text))
            return
        weight = Weight.OWN_LINK if near.on_host else self._uplink_weight(link, drop)
        began, ended = self._traffic.running
        if drop.end < began or drop.start > ended + READING_LAG:
            weight = Weight.NONE
        for port in (near, far):
            if port and not port.on_host and self._switch_failed(port.device, drop):
                self._add_switch(port.device, link, drop, weight)
                return
        text = f"Link {scope.link_text(link)} {_what_happened(drop, scope)}."
        self.clues.append(self._clue(scope.place(link), drop.start, drop.end, text, weight, link))

    def _host_failure(self, host: str, drop: Drop) -> str | None:
        """Say what became of a host if its links fell with it, and not through their own fault."""
        cables, drops = self._scope.cables[host], self._together(host, drop)
        in_use = [port for port in cables if self._scope.peer[port.port_id] or port.state == "up"]
        if len(drops) < len(in_use):
            return None

        def within(times: dict[str, list[float]], seconds: float) -> bool:
            return any(-TOGETHER <= time - drop.start <= seconds for time in times.get(host, ()))

        leaves = {far.device for port in cables if (far := self._scope.catalog.peer(port))}
        own = {port.port_id for port in cables}
        silent = all(own.isdisjoint(each.seen_by) for each in drops)
        if within(self._restarts, RESTART_SECONDS if silent else drop.end - drop.start + TOGETHER):
            return f"{host} restarted, and all of its links dropped with it."
        if within(self._resets, 2 * TOGETHER):
            return f"The NICs of {host} were reset, and all of their links dropped."
        if silent and len(drops) > 1 and not any(self._is_off(leaf, drop) for leaf in leaves):
            return f"All links of {host} dropped together, as when a host crashes or loses power."
        return None

    def _is_off(self, switch: str, drop: Drop) -> bool:
        outages = self._outages.get(switch, ())
        return any(start - TOGETHER <= drop.start <= end + TOGETHER for start, end in outages)

    def _switch_failed(self, switch: str, drop: Drop) -> bool:
        cabled = sum(bool(self._scope.peer[port.port_id]) for port in self._scope.cables[switch])
        if self._is_off(switch, drop):
            return True
        drops = self._together(switch, drop)
        own = {port.port_id for port in self._scope.cables[switch]}
        return len(drops) >= max(3, 0.8 * cabled) and all(own.isdisjoint(d.seen_by) for d in drops)

    def _add_switch(self, switch: str, link: int, drop: Drop, weight: Weight) -> None:
        weight = Weight.SWITCH if weight and drop.start >= self._scope.start else weight
        if known := self._is_known(self.clues, switch, drop.start, drop.end):
            known.links, known.weight = known.links | {link}, max(known.weight, weight)
            return
        text = f"Switch {switch} {_what_happened(drop, self._scope)}."
        self.clues.append(self._clue(Place(switch), drop.start, drop.end, text, weight, link))

    def _uplink_weight(self, link: int, drop: Drop) -> Weight:
        """Weigh the loss of an uplink. It harms a job that needs it, or that is left few others."""
        scope, traffic = self._scope, self._traffic
        own = [port.port_id for port in scope.cables[scope.ports[link].device]]
        siblings = [each for each in own if scope.link_of[each] == each]
        if not traffic.port_bytes[siblings + scope.peer[siblings].tolist()].any():
            return Weight.NONE
        down = sum(any(_overlap(each, drop) for each in self._of(other)) for other in siblings)
        at_a_change = any(
            change.earliest <= drop.start <= change.latest + READING_LAG
            for change in traffic.changes
        )
        is_large = down >= LEAST_LOST_SHARE * len(siblings)
        return Weight.UPLINK if at_a_change or is_large else Weight.NONE

    def _is_known(self, clues: list[Clue], device: str, start: float, end: float) -> Clue | None:
        about = (clue for clue in clues if clue.place == Place(device))
        return next((c for c in about if c.overlaps(start - TOGETHER, end + TOGETHER)), None)

    def _clue(
        self,
        place: Place,
        start: float,
        end: float,
        text: str,
        weight: Weight = Weight.NONE,
        link: int | None = None,
    ) -> Clue:
        links = frozenset([link] if link else [])
        return Clue(self._scope.catalog.fabric, place, start, end, weight, text, links)


def _coincide(one: Drop, other: Drop) -> bool:
    return abs(one.start - other.start) <= TOGETHER


def _overlap(one: Drop, other: Drop) -> bool:
    return one.start <= other.end and one.end >= other.start


def _what_happened(drop: Drop, scope: Scope) -> str:
    if drop.start <= scope.start and drop.end >= scope.end:
        return "was down the whole time"
    verb = "was shut" if drop.shut else "went down"
    if drop.end >= scope.end:
        return f"{verb}, and stayed down"
    seconds = round(drop.end - drop.start)
    return f"{verb} for about {format_duration(seconds)}" if seconds else f"{verb} briefly"
