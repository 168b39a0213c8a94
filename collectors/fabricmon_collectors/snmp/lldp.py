"""Reads each port's neighbour from LLDP-MIB."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from fabricmon.model.reading import DeviceKind, Peer
from fabricmon_collectors.snmp.mib import OIDS, Tables, Value, mac_address, text
from fabricmon_collectors.snmp.ports import PortMap

_NAMES = [name for name in OIDS if name.startswith(("lldpLoc", "lldpRem"))]
LLDP_COLUMNS = tuple(OIDS[name] for name in _NAMES)

_CHASSIS_IS_MAC, _PORT_IS_MAC = 4, 3
_BRIDGE, _WLAN, _ROUTER, _STATION = 0x20, 0x10, 0x08, 0x01
_INTERFACE_NAME = re.compile(r"[A-Za-z][A-Za-z_-]*\d[\w./:-]*")


def read_peers(tables: Tables, port_map: PortMap, switches: Mapping[str, str]) -> dict[str, Peer]:
    """Return neighbours by ifIndex. `switches` maps lower-case sysNames to configured names."""
    if tables.has_failed(*_NAMES):
        return {}  # half a row would name the wrong neighbour
    neighbours: dict[str, list[tuple[bool, Peer]]] = defaultdict(list)
    descriptions, names = tables.texts("lldpRemPortDesc"), tables.texts("lldpRemSysName")
    uses = Counter((names.get(row), description) for row, description in descriptions.items())
    for row in tables.rows("lldpRemPortId"):
        parts = row.split(".")  # a time mark, which some agents omit; the port; a serial number
        index = _local_port(parts[-2], tables, port_map) if len(parts) > 1 else None
        description = descriptions.get(row, "")
        if uses[names.get(row), description] > 1 or not _INTERFACE_NAME.fullmatch(description):
            description = ""
        if index and (peer := _peer(row, tables, description, switches)):
            neighbours[index].append((peer.device != _chassis(row, tables), peer))
    return {index: peer for index, peers in neighbours.items() if (peer := _only_one(peers))}


def advertised_names(tables: Tables, port_map: PortMap) -> dict[str, str]:
    """Return, by ifIndex, the port names that the switch uses only in LLDP."""
    names = {
        number: text(value)
        for number, value in tables.rows("lldpLocPortId").items()
        if not mac_address(value)
    }
    uses = Counter(names.values())
    return {
        index: name
        for number, name in names.items()
        if name and uses[name] == 1 and name not in port_map.indexes
        if (index := _local_port(number, tables, port_map))
    }


def _local_port(number: str, tables: Tables, port_map: PortMap) -> str | None:
    """Find the ifIndex for an LLDP port number, which may differ from it."""
    port_id = tables.rows("lldpLocPortId").get(number)
    description = text(tables.rows("lldpLocPortDesc").get(number))
    for name in (text(port_id), mac_address(port_id), description):
        if name in port_map.indexes:
            return port_map.indexes[name]
    port = port_map.ports.get(number)
    if not port or not port.link_layer:
        return None
    same_description = description == port.info.get("description")
    return number if port_id is None or text(port_id) == number or same_description else None


def _peer(row: str, tables: Tables, description: str, switches: Mapping[str, str]) -> Peer | None:
    name = text(tables.rows("lldpRemSysName").get(row))
    switch = switches.get(name.lower())
    # A name with spaces is a product name, shared by all NICs or switches of that model.
    device = switch or (name if " " not in name else "") or _chassis(row, tables) or name
    port_id = tables.rows("lldpRemPortId")[row]
    is_mac = tables.rows("lldpRemPortIdSubtype").get(row) == _PORT_IS_MAC
    mac = mac_address(port_id) if is_mac else None
    port = (description or mac) if mac else _readable(port_id)
    if not device or not port:
        return None
    return Peer(
        device=device,
        port=port,
        kind="switch" if switch else _kind(row, tables),
        mac=mac,
        aliases=(description,) if description and port.isdigit() else (),
    )


def _chassis(row: str, tables: Tables) -> str:
    chassis = tables.rows("lldpRemChassisId").get(row)
    is_mac = tables.rows("lldpRemChassisIdSubtype").get(row) == _CHASSIS_IS_MAC
    return (mac_address(chassis) if is_mac else None) or _readable(chassis)


def _readable(value: Value | None) -> str:
    if isinstance(value, bytes) and not value.rstrip(b"\0").decode("latin-1").isprintable():
        return value[:64].hex(":")
    return text(value)


def _kind(row: str, tables: Tables) -> DeviceKind | None:
    enabled = _first_byte(tables.rows("lldpRemSysCapEnabled").get(row))
    supported = _first_byte(tables.rows("lldpRemSysCapSupported").get(row))
    if not enabled & (_BRIDGE | _ROUTER):
        return "host" if enabled & _STATION else None
    # lldpd offers every role, and calls a server that runs containers a bridge.
    return None if supported & (_WLAN | _STATION) else "switch"


def _first_byte(value: Value | None) -> int:
    return value[0] if isinstance(value, bytes) and value else 0


def _only_one(peers: list[tuple[bool, Peer]]) -> Peer | None:
    """Prefer a host to its NIC's unnamed firmware. Return None if several share the segment."""
    best = [peer for named, peer in peers if named] or [peer for _, peer in peers]
    return best[0] if all(peer == best[0] for peer in best) else None
