"""Computes a port's lossless settings from the classifiers and queue profiles that it names.

A setting is left out if part of it has not been sent, because a partial map would look like drift.
"""

import re
from collections.abc import Iterable
from typing import Any

from fabricmon_collectors.gnmi.fields import ECN_THRESHOLDS
from fabricmon_collectors.gnmi.store import LeafRecord, LeafStore

SWITCH_WIDE = "global"  # SONiC's name for the settings of ports that have none of their own
_RANGE = re.compile(r"([0-9]{1,2})-([0-9]{1,2})")
_PRIORITIES = range(8)


class QosResolver:
    """Resolves the settings for one reading. It caches DSCP maps, which most ports share."""

    def __init__(self, store: LeafStore, ports: Iterable[LeafRecord]) -> None:
        self._store = store
        # If no port reports ECN or PFC, that setting is unknown, not off.
        fields = {name for record in ports for name, _ in record.cells}
        self._reports_ecn = not fields.isdisjoint(("queue_profile", "queue_scheduler"))
        self._reports_pfc = not fields.isdisjoint(("pfc_priorities", "pfc_bitmap"))
        self._maps: dict[str, str] = {}

    def settings(self, parts: list[LeafRecord], facts: dict[str, Any]) -> dict[str, str]:
        info = self._classification(facts)
        if self._reports_pfc and facts.keys() & {"dscp_classifier", "pcp_classifier"}:
            info["pfc_priorities"] = "none"  # unless its own leaf says otherwise
        if self._reports_ecn:
            info |= self._ecn(parts, facts.get("pfc_priorities", "").split(","))
        return info

    def _classification(self, facts: dict[str, Any]) -> dict[str, str]:
        name: str = facts.get("dscp_classifier", "")
        if not name:
            if "pcp_classifier" in facts:
                return {"trust": "pcp"}
            shared = self._store.records.get(("interface", SWITCH_WIDE))
            name = (shared.fact("dscp_classifier") if shared else None) or ""
        named = self._named(name)
        # An OpenConfig classifier may match only on addresses.
        if not (_listed([named], "dscp_priority") or _listed([named], "term_dscps")):
            return {}
        if name not in self._maps:
            self._maps[name] = self._dscp_map(named)
        return {"trust": "dscp"} | ({"dscp_map": self._maps[name]} if self._maps[name] else {})

    def _dscp_map(self, classifier: LeafRecord) -> str:
        priorities = _listed([classifier], "dscp_priority")
        groups = _listed([classifier], "term_group")
        for term, values in sorted(_listed([classifier], "term_dscps").items(), reverse=True):
            queue = self._queue_number(self._named(groups.get(term)).fact("group_queue"))
            if queue is None:
                return ""
            priorities |= dict.fromkeys(values, queue)
        return ",".join(f"{dscp}:{priority}" for dscp, priority in sorted(priorities.items()))

    def _ecn(self, parts: list[LeafRecord], lossless: list[str]) -> dict[str, str]:
        marking: dict[int, LeafRecord] = {}
        for queue, name in _listed(parts, "queue_profile").items():
            profile, numbers = self._named(name), self._queue_numbers(queue)
            if not profile.cells or (profile.fact("ecn") and not numbers):
                return {}
            if profile.fact("ecn"):
                marking |= {number: profile for number in numbers if number in _PRIORITIES}
        queues = sorted(marking)
        info = {"ecn_priorities": ",".join(map(str, queues)) or "none"}
        rdma = [queue for queue in queues if str(queue) in lossless] or queues
        if thresholds := _thresholds([marking[queue] for queue in rdma]):
            info["dcqcn"] = thresholds
        return info

    def _named(self, name: str | None) -> LeafRecord:
        return self._store.records.get(("qos", name or "")) or LeafRecord()

    def _queue_number(self, queue: str | None) -> int | None:
        number = None if queue is None else self._store.number(queue)
        return self._named(queue).fact("queue_number") if number is None else number

    def _queue_numbers(self, queue: str) -> range:
        if span := _RANGE.fullmatch(queue):
            return range(int(span[1]), int(span[2]) + 1)
        number = self._queue_number(queue)
        return range(0) if number is None else range(number, number + 1)


def _listed(records: list[LeafRecord], field: str) -> dict[Any, Any]:
    cells = (item for record in records for item in record.cells.items())
    return {index: cell.value for (name, index), cell in cells if name == field}


def _thresholds(profiles: list[LeafRecord]) -> str:
    """Format ECN thresholds. Differing queues are listed, as `ecn_min_bytes=150000/300000`."""
    pairs = []
    for name in sorted(ECN_THRESHOLDS):
        values = [value for profile in profiles if (value := profile.fact(name)) is not None]
        if values:
            pairs.append(f"{name}={'/'.join(map(str, dict.fromkeys(values)))}")
    return ",".join(pairs)
