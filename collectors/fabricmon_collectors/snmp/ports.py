"""Maps each ifIndex to a port. Ports are identified by name, since a reboot can renumber them."""

import re
from collections import Counter
from dataclasses import dataclass, field

from fabricmon.model.reading import LinkLayer
from fabricmon_collectors.snmp.mib import OIDS, Tables, mac_address
from fabricmon_collectors.snmp.profile import SnmpProfile

MAP_COLUMNS = tuple(
    OIDS[name]
    for name in (
        *("ifName", "ifDescr", "ifType", "ifMtu", "ifPhysAddress", "ifAlias"),
        *("dot3adAggPortAttachedAggID", "ifStackStatus"),
    )
)

# IANAifType
_ETHERNET, _LOOPBACK, _LAG = 6, 24, 161
LINK_LAYERS: dict[int, LinkLayer] = {
    **dict.fromkeys((_ETHERNET, 7, 62, 69, 117), "ethernet"),
    199: "infiniband",
}


@dataclass
class SnmpPort:
    name: str
    link_layer: LinkLayer | None  # None for an interface without a cable
    has_counters: bool  # False for a LAG or VLAN, whose ports already count its traffic
    info: dict[str, str]
    mac: str | None = None
    aliases: tuple[str, ...] = ()


@dataclass
class PortMap:
    ports: dict[str, SnmpPort] = field(default_factory=dict)  # by ifIndex
    indexes: dict[str, str] = field(default_factory=dict)  # of cabled ports, by name, alias or MAC

    def cabled(self) -> dict[str, SnmpPort]:
        return {index: port for index, port in self.ports.items() if port.link_layer}

    def clear_removed_info(self, earlier: "PortMap") -> None:
        """Report a removed LAG or description as "", because a missing key means unknown."""
        had = {port.name: port.info for port in earlier.ports.values()}
        for port in self.ports.values():
            for key in had.get(port.name, {}).keys() & {"lag", "description"}:
                port.info.setdefault(key, "")


def map_ports(tables: Tables, profile: SnmpProfile) -> PortMap:
    names = _unique_names(tables)
    types = tables.numbers("ifType")
    lags = {i for i in names if types.get(i) == _LAG or _matches(profile.lag_ports, names[i])}
    lag_of = _memberships(tables, names, lags)
    lags |= set(lag_of.values())
    ports = {
        index: _port(name, _LAG if index in lags else types.get(index, _ETHERNET), profile)
        for index, name in names.items()
        if not _matches(profile.ignored_ports, name)
    }
    details = {
        "description": tables.texts("ifAlias"),
        "mtu": {index: str(mtu) for index, mtu in tables.numbers("ifMtu").items() if mtu > 0},
        "lag": {member: names[lag] for member, lag in lag_of.items()},
    }
    for index, port in ports.items():
        port.info |= {key: texts[index] for key, texts in details.items() if texts.get(index)}
    port_map = PortMap(ports)
    _add_other_names(port_map, tables, profile)
    return port_map


def _matches(pattern: re.Pattern[str] | None, name: str) -> bool:
    return bool(pattern and pattern.search(name))


def _unique_names(tables: Tables) -> dict[str, str]:
    names, descriptions = tables.texts("ifName"), tables.texts("ifDescr")
    chosen = {
        index: names.get(index) or descriptions.get(index) or index
        for index in descriptions | names
        if index.isdigit()
    }
    uses = Counter(chosen.values())
    return {i: name if uses[name] == 1 else f"{name[:240]}#{i}" for i, name in chosen.items()}


def _port(name: str, if_type: int, profile: SnmpProfile) -> SnmpPort:
    if if_type == _LAG:
        return SnmpPort(name, None, False, {"role": "lag"})
    if if_type not in LINK_LAYERS or _matches(profile.virtual_ports, name):
        return SnmpPort(name, None, if_type == _LOOPBACK, {"role": "virtual"})
    info = {"role": "management"} if _matches(profile.management_ports, name) else {}
    return SnmpPort(name, LINK_LAYERS[if_type], True, info)


def _memberships(tables: Tables, names: dict[str, str], lags: set[str]) -> dict[str, str]:
    """Map each LAG member's ifIndex to that of its LAG."""
    attached = tables.numbers("dot3adAggPortAttachedAggID")
    pairs = [(member, str(lag)) for member, lag in attached.items()]
    # Junos stacks the logical units: ae0.0 on et-0/0/0.0.
    by_name = {name: index for index, name in names.items()}
    whole = {index: by_name.get(name.partition(".")[0], index) for index, name in names.items()}
    for row in tables.rows("ifStackStatus"):
        upper, _, lower = row.partition(".")
        if whole.get(upper) in lags:
            pairs.append((lower, upper))
    return {
        whole[member]: whole[lag]
        for member, lag in pairs
        if member in whole and lag in whole and whole[member] != whole[lag]
    }


def _add_other_names(port_map: PortMap, tables: Tables, profile: SnmpProfile) -> None:
    """Add each port's MAC and aliases. Shared ones are left out, as they would merge ports."""
    cabled = port_map.cabled()
    descriptions, addresses = tables.texts("ifDescr"), tables.rows("ifPhysAddress")
    macs = {index: mac_address(addresses.get(index)) for index in cabled}
    spellings = {
        index: {descriptions.get(index, ""), *_short_names(port.name, profile)} - {"", port.name}
        for index, port in cabled.items()
    }
    uses = Counter([*macs.values(), *(port.name for port in port_map.ports.values())])
    uses.update(spelling for each in spellings.values() for spelling in each)
    for index, port in cabled.items():
        port.mac = macs[index] if uses[macs[index]] == 1 else None
        port.aliases = tuple(sorted(name for name in spellings[index] if uses[name] == 1))
        known_as = filter(None, (port.name, port.mac, *port.aliases))
        port_map.indexes |= dict.fromkeys(known_as, index)


def _short_names(name: str, profile: SnmpProfile) -> list[str]:
    return [
        short + name.removeprefix(start)
        for start, short in profile.abbreviations.items()
        if name.startswith(start)
    ]
