"""Reads ENTITY-MIB: the chassis, the modules, and the port of each module or sensor."""

import re
from collections import defaultdict

from fabricmon_collectors.snmp.mib import OIDS, Tables, text
from fabricmon_collectors.snmp.ports import PortMap
from fabricmon_collectors.snmp.profile import SnmpProfile

ENTITY_COLUMNS = tuple(OIDS[name] for name in OIDS if name.startswith(("entPhysical", "entAlias")))

Owner = tuple[str, int]
"""A port's ifIndex, and a lane of that port."""

_CHASSIS, _SENSOR = 3, 8  # entPhysicalClass
_NOT_PRESENT = 6  # ifOperStatus
_MAX_LANES = 8
_MAX_DEPTH = 4  # sensor, lane, module, port
_MODULE_KEYS = {
    "module_vendor": "entPhysicalMfgName",
    "module_part": "entPhysicalModelName",
    "module_serial": "entPhysicalSerialNum",
}
_FORM = re.compile(r"\b(QSFP-DD|OSFP|Q?SFP(?:\+|\d+)?|XFP)")


class Entities:
    def __init__(self, tables: Tables, port_map: PortMap, profile: SnmpProfile) -> None:
        self.descriptions = tables.texts("entPhysicalDescr")
        self._tables = tables
        self._indexes = port_map.indexes
        self._patterns = profile.entity_ports
        self._parents = tables.texts("entPhysicalContainedIn")
        self._aliased = {
            row.partition(".")[0]: index
            for row, target in tables.texts("entAliasMappingIdentifier").items()
            if (index := target.removeprefix(OIDS["ifIndex"] + ".")) in port_map.ports
        }
        # The ports of each cage, by their first lane: Ethernet3/1 and Ethernet3/5 in Ethernet3.
        self._cages: dict[str, dict[int, str]] = defaultdict(dict)
        states = tables.rows("ifOperStatus")
        for index, port in port_map.cabled().items():
            cage, _, lane = port.name.rpartition("/")
            if lane.isdecimal() and states.get(index) != _NOT_PRESENT:
                self._cages[cage][int(lane)] = index

    def owners(self, entity: str) -> list[Owner]:
        """Find an entity's ports by its description or its parent. A breakout has several."""
        for _ in range(_MAX_DEPTH):
            if owners := self._own_ports(entity):
                return owners
            entity = self._parents.get(entity, "")
        return []

    def modules(self) -> dict[str, dict[str, str]]:
        """Return the info keys of each port's module, by ifIndex."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        classes = self._tables.rows("entPhysicalClass")
        columns = {key: self._tables.texts(name) for key, name in _MODULE_KEYS.items()}
        for entity, description in self.descriptions.items():
            if classes.get(entity) == _SENSOR:
                continue
            info = {key: texts[entity] for key, texts in columns.items() if texts.get(entity)}
            if "module_serial" not in info and "module_part" not in info:
                info = {}  # an empty cage names the switch's maker
            if form := _FORM.search(description):
                info["module_type"] = form[1]
            if "copper" in description.lower():
                info["medium"] = "copper"
            for index, _ in self._own_ports(entity) if info else ():
                found[index] |= info
        return found

    def _own_ports(self, entity: str) -> list[Owner]:
        for pattern in self._patterns:
            if match := pattern.search(self.descriptions.get(entity, "")):
                lane = match.groupdict().get("lane") or ""
                if owners := self._ports(match["port"], int(lane) if lane.isdecimal() else None):
                    return owners
        return [(self._aliased[entity], 1)] if entity in self._aliased else []

    def _ports(self, name: str, lane: int | None) -> list[Owner]:
        if name in self._indexes:
            return [(self._indexes[name], 1 if lane is None else lane)]
        ports = self._cages.get(name, {})
        if lane is None:
            return [(index, 1) for index in ports.values()]
        firsts = [first for first in ports if 0 <= lane - first < _MAX_LANES]
        return [(ports[max(firsts)], lane - max(firsts) + 1)] if firsts else []


def device_info(description: str, tables: Tables, profile: SnmpProfile) -> dict[str, str]:
    """Find model and firmware. sysDescr wins, as the chassis model is often a part number."""
    classes = tables.rows("entPhysicalClass")
    chassis = next((entity for entity, kind in classes.items() if kind == _CHASSIS), "")
    info = {}
    for key, pattern, column in (
        ("model", profile.model, "entPhysicalModelName"),
        ("firmware", profile.firmware, "entPhysicalSoftwareRev"),
    ):
        match = pattern.search(description) if pattern else None
        if value := match[1] if match else text(tables.rows(column).get(chassis)):
            info[key] = value
    return info
