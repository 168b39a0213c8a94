"""Find the links in a job's scope that dropped, and tell whether a link, switch or host failed."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.names import Place
from fabricmon.fabric.pace import stale_after
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.scope import CLOCK_SKEW, LEAST_LAG, Scope
from fabricmon.features.explain.traffic import Traffic
from fabricmon.model.duration import format_duration
from fabricmon.storage.history.intervals import DOWN, OUTAGE, SHUT
from fabricmon.storage.tables import events
from fabricmon.util.times import clock_text

RESTART_SECONDS = 3600.0  # how long a host may take to come back
# With a smaller share of a switch's uplinks missing, the rest have room for their traffic.
LEAST_LOST_SHARE = 0.1
MAX_DROPS_OF_A_LINK = 20


class Drop(NamedTuple):
    start: float
    end: float  # the same, if no reading found the link down
    seen_by: frozenset[int]  # the ports that reported it
    earliest: float  # a counter shows a drop up to one reading late
    shut: bool = False
    in_gap: bool = False  # nobody watched from `start` to `end`, and it happened in between


class Drops:
    """The drops in a window. `clues` has those of the fabric, and `host_clues` those of hosts."""

    def __init__(self, connection: sa.Connection, scope: Scope, traffic: Traffic) -> None:
        self._scope, self._traffic = scope, traffic
        self._by_link: dict[int, list[Drop]] = {}  # by the lower id of its two ports
        self._outages: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._restarts = self._load_times(connection, "restart", RESTART_SECONDS)
        self._resets = self._load_times(connection, "reset", 2 * scope.together)
        self._load_drops(connection)
        # A prolog may drop thousands of links at once.
        self._host_failure = cache(self._find_host_failure)
        self._switch_failed = cache(self._find_switch_failure)
        self.clues: list[Clue] = []
        self.host_clues: list[Clue] = []
        for link in scope.links.tolist():
            for drop in self._of(link)[-MAX_DROPS_OF_A_LINK:]:
                if drop.earliest < scope.end and drop.end >= scope.start:
                    self._judge(link, drop)
        for host in sorted(scope.hosts & self._restarts.keys()):
            for time in self._restarts[host]:
                is_known = self._is_known(self.host_clues, host, time, time)
                if scope.start <= time < scope.end and not is_known:
                    self.host_clues.append(
                        self._clue(Place(host), time, time, f"{host} restarted.")
                    )

    def links_down_near(self, start: float, end: float) -> list[int]:
        """Return the links that were down at some time of the window from `start` to `end`."""
        scope = self._scope
        clues = (c for c in (*self.clues, *self.host_clues) if c.start < scope.end)
        near = [clue for clue in clues if clue.overlaps(start, end)]
        devices = {clue.place.device for clue in near if clue.place.port is None}
        ports = [port.port_id for device in devices for port in scope.cables[device]]
        return [*scope.link_of[ports].tolist(), *(link for clue in near for link in clue.links)]

    def links_down_after(self) -> list[int]:
        """Return the links that dropped or were reset just after the window, as by an epilog."""
        scope = self._scope
        return [
            link
            for link in scope.links.tolist()
            if any(drop.start >= scope.end for drop in self._of(link))
            or max(self._resets.get(scope.ports[link].device, [0])) >= scope.end
        ]

    def _key(self, port_id: int) -> int:
        return min(port_id, int(self._scope.peer[port_id]) or port_id)

    def _of(self, port_id: int) -> list[Drop]:
        return self._by_link.get(self._key(port_id), [])

    def _load_times(
        self, connection: sa.Connection, kind: str, beyond: float
    ) -> dict[str, list[float]]:
        """Return when each device had an event of this kind, also shortly outside of the window."""
        scope, times = self._scope, defaultdict(set)
        within = events.c.time.between(scope.start - 2 * scope.together, scope.end + beyond)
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
                    seen = Drop(start, end, frozenset([port_id]), start, kind == SHUT)
                    found[self._key(port_id)].append(seen)
        within = events.c.time >= scope.start, events.c.time < scope.end + scope.together
        unwatched = []
        for port_id, time, detail in scope.catalog.events(connection, "down", *within):
            if port_id >= scope.catalog.size:
                continue
            port_id = scope.catalog.survivor(port_id)
            if json.loads(detail).get("gap"):
                unwatched.append((port_id, time))
            else:
                earliest = time - float(scope.intervals[port_id])
                found[self._key(port_id)].append(Drop(time, time, frozenset([port_id]), earliest))
        self._by_link = {key: list(self._merged(drops)) for key, drops in found.items()}
        for port_id, time in unwatched:
            drop = self._across_gap(port_id, time) if scope.link_of[port_id] else None
            # The far end may have seen it, and then knows the time.
            if drop and not any(_overlap(drop, each) for each in self._of(port_id)):
                self._by_link[self._key(port_id)] = [*self._of(port_id), drop]

    def _across_gap(self, port_id: int, time: float) -> Drop | None:
        """Return a drop that was counted across a gap, if that gap lies within the job's run."""
        scope = self._scope
        own = scope.watches.only(scope.watches.owners == port_id)
        end = float(own.starts[own.starts >= time].min(initial=np.inf))
        start = float(own.ends[own.ends < end].max(initial=-np.inf))
        if start < scope.start or end > scope.end + scope.intervals[port_id]:
            return None
        return Drop(start, end, frozenset([port_id]), start, in_gap=True)

    def _merged(self, drops: list[Drop]) -> Iterator[Drop]:
        """Join what the two ends, and their states and counters, say of one drop."""
        current, *rest = sorted(drops, key=lambda each: each.start)
        for each in rest:
            is_new_end = current.seen_by.isdisjoint(each.seen_by)
            is_alike = (each.start == each.end) == (current.start == current.end)
            slack = self._scope.together if is_new_end or not is_alike else 0
            if is_new_end and each.start == each.end:
                # Both ends count every drop, and this one may have missed some readings since.
                slack = max(slack, stale_after(each.start - each.earliest) + CLOCK_SKEW)
            if each.start > current.end + slack:
                yield current
                current = each
                continue
            # A host is read more often than its switch, so it knows the time better.
            is_host = is_new_end and self._scope.ports[min(each.seen_by)].on_host
            start = each.start if is_host and self._coincide(each, current.start) else current.start
            end = max(start, current.end, each.end if each.end > each.start else start)
            earliest = min(start, max(current.earliest, each.earliest))
            seen_by = current.seen_by | each.seen_by
            current = Drop(start, end, seen_by, earliest, current.shut or each.shut)
        yield current

    def _coincide(self, drop: Drop, time: float) -> bool:
        return abs(drop.start - time) <= self._scope.together

    def _together(self, device: str, time: float) -> list[Drop]:
        """Return a drop for each of the device's links that went down at about this time."""
        near = (
            next((each for each in self._of(port.port_id) if self._coincide(each, time)), None)
            for port in self._scope.cables[device]
        )
        return [each for each in near if each]

    def _judge(self, link: int, drop: Drop) -> None:
        scope = self._scope
        near, far = scope.ports[link], scope.ports.get(int(scope.peer[link]))
        if drop.shut and drop.start <= scope.start:
            return  # it was taken out of use before the job
        if near.on_host and (text := self._host_failure(near.device, drop.start)):
            if not self._is_known(self.host_clues, near.device, drop.start, drop.end):
                self.host_clues.append(self._clue(Place(near.device), drop.start, drop.end, text))
            return
        weight = Weight.OWN_LINK if near.on_host else self._uplink_weight(link, drop)
        if not self._met_the_job(drop):
            weight = Weight.NONE
        for port in (near, far):
            if port and not port.on_host and self._switch_failed(port.device, drop.start):
                self._add_switch(port.device, link, drop, weight)
                return
        text = f"Link {scope.link_text(link)} {_what_happened(drop, scope)}."
        self.clues.append(self._clue(scope.place(link), drop.start, drop.end, text, weight, link))

    def _met_the_job(self, drop: Drop) -> bool:
        """Return whether a drop came while the job needed the network."""
        traffic = self._traffic
        began, ended = traffic.running
        if drop.end < began or drop.start > ended + self._scope.lag:
            return False
        # The first reading of a job also has what came before it, such as a host's start.
        may_be_earlier = drop.start == drop.end and drop.earliest < began
        return not (may_be_earlier and traffic.got_going) or self._is_at_a_change(drop)

    def _is_at_a_change(self, drop: Drop) -> bool:
        last = drop.end if drop.in_gap else drop.start
        return any(
            change.earliest <= last and drop.start <= change.latest + self._scope.lag
            for change in self._traffic.changes
        )

    def _find_host_failure(self, host: str, time: float) -> str | None:
        """Say what became of a host if its links fell with it, and not through their own fault."""
        scope = self._scope
        cables, drops = scope.cables[host], self._together(host, time)
        in_use = [
            port
            for port in cables
            if scope.peer[port.port_id] or port.state == "up" or self._of(port.port_id)
        ]
        if len(drops) < len(in_use):
            return None
        own = [port.port_id for port in cables]

        def reported_on(until: float) -> bool:
            """A host that still reports after its links have dropped did not take them down."""
            watches = scope.watches.only(np.isin(scope.watches.owners, own)).pooled()
            return bool(watches.seconds(time, until, 1)[0] > scope.together)

        def first_near(times: dict[str, list[float]], seconds: float) -> float | None:
            near = (t for t in times.get(host, ()) if -scope.together <= t - time <= seconds)
            return next(near, None)

        # A link also drops while its host starts, and a slow poll shows that late.
        if (restart := first_near(self._restarts, RESTART_SECONDS)) and not reported_on(restart):
            return f"{host} restarted, and all of its links dropped with it."
        if first_near(self._resets, 2 * scope.together):
            return f"The NICs of {host} were reset, and all of their links dropped."
        leaves = {far.device for port in cables if (far := scope.catalog.peer(port))}
        silent = all(each.seen_by.isdisjoint(own) for each in drops)
        if silent and len(drops) > 1 and not any(self._switch_failed(s, time) for s in leaves):
            return f"All links of {host} dropped together, as when a host crashes or loses power."
        return None

    def _find_switch_failure(self, switch: str, time: float) -> bool:
        """Return whether a switch was off, or lost nearly all of its links for its own reason."""
        scope, slack = self._scope, self._scope.together
        if any(a - slack <= time <= b + slack for a, b in self._outages.get(switch, ())):
            return True
        cabled = [port for port in scope.cables[switch] if scope.peer[port.port_id]]
        drops = self._together(switch, time)
        if len(drops) < max(3, 0.8 * len(cabled)):
            return False
        own = {port.port_id for port in scope.cables[switch]}
        # If it saw them drop, and all lead to hosts, then those hosts may have been reset together.
        to_switch = any((far := scope.catalog.peer(port)) and not far.on_host for port in cabled)
        return to_switch or all(own.isdisjoint(each.seen_by) for each in drops)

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
        sent = traffic.most_sent[siblings + scope.peer[siblings].tolist()]
        # A job that never got going may have needed them, unless it has only one host.
        is_unused = not np.isnan(sent).all() and not (sent > 0).any()
        if is_unused if traffic.got_going else len(scope.hosts) == 1:
            return Weight.NONE
        down = sum(any(_overlap(each, drop) for each in self._of(other)) for other in siblings)
        is_large = down >= LEAST_LOST_SHARE * len(siblings)
        return Weight.UPLINK if is_large or self._is_at_a_change(drop) else Weight.NONE

    def _is_known(self, clues: list[Clue], device: str, start: float, end: float) -> Clue | None:
        about = (clue for clue in clues if clue.place == Place(device))
        slack = self._scope.together
        return next((c for c in about if c.overlaps(start - slack, end + slack)), None)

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


def _overlap(one: Drop, other: Drop) -> bool:
    return one.start <= other.end and one.end >= other.start


def _what_happened(drop: Drop, scope: Scope) -> str:
    if drop.in_gap:
        return f"went down at some time before {clock_text(drop.end)}, while it was not watched"
    if drop.start <= scope.start and drop.end >= scope.end:
        return "was down the whole time"
    verb = "was shut" if drop.shut else "went down"
    if drop.end >= scope.end and drop.end > drop.start:
        return f"{verb}, and stayed down"
    seconds = round(drop.end - drop.start)
    if seconds:
        return f"{verb} for about {format_duration(seconds)}"
    if (unsure := round(drop.start - drop.earliest)) > LEAST_LAG:
        return f"{verb} briefly, up to {format_duration(unsure)} before a reading showed it"
    return f"{verb} briefly"
