"""Builds queries for subnet management attributes, and decodes the replies."""

import struct
from typing import Literal, NamedTuple

from fabricmon.model.reading import PortState, SubnetManager
from fabricmon_collectors.ib_fabric.topology import guid_text
from fabricmon_collectors.ib_fabric.worker import MadQuery

NODE_INFO: MadQuery = (0x11, 0, 0, 30)
MANAGER_INFO: MadQuery = (0x20, 0, 0, 21)
PKEYS_IN_BLOCK = 32

_WIDTHS = {1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
_SPEEDS = {1: "SDR", 2: "DDR", 4: "QDR"}
_EXTENDED_SPEEDS = {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}
_STATES: dict[int, PortState] = {1: "down", 2: "init", 3: "init", 4: "up", 5: "up"}
_DISABLED = 3
_FEC_NAMES = {0: "none", 1: "firecode", 2: "rs528", 4: "rs544"}
_MANAGER_STATES: dict[int, Literal["master", "standby", "discovering", "inactive"]] = {
    1: "discovering",
    2: "standby",
    3: "master",
}


class NodeInfo(NamedTuple):
    node_guid: int
    port_guid: int
    pkey_capacity: int


class PortFeatures(NamedTuple):
    """Holds the capability bits of PortInfo. A switch's port 0 has them for all its ports."""

    runs_manager: bool = False
    extended_speeds: bool = False
    xdr_speeds: bool = False
    fec_mode: bool = False


class IbPortStatus(NamedTuple):
    state: PortState | None
    width: int | None = None
    speed: str = ""
    mtu: int | None = None


def port_info(port: int) -> MadQuery:
    return (0x15, port, 0, 64)


def fec_mode(port: int) -> MadQuery:
    return (0x33, port, 0, 6)


def pkey_block(block: int) -> MadQuery:
    return (0x16, block, 0, 2 * PKEYS_IN_BLOCK)


def decode_node_info(node_info: bytes) -> NodeInfo:
    return NodeInfo._make(struct.unpack(">12xQQH", node_info))


def decode_lids(info: bytes) -> tuple[int, int]:
    """Return the port's LID, and the LID of the subnet manager that last configured it."""
    return int.from_bytes(info[16:18]), int.from_bytes(info[18:20])


def decode_features(info: bytes) -> PortFeatures:
    mask = int.from_bytes(info[20:24])
    second = int.from_bytes(info[60:62]) if mask & 0x8000 else 0
    return PortFeatures(bool(mask & 2), bool(mask & 0x4000), bool(second & 0x800), bool(second & 2))


def decode_status(info: bytes, features: PortFeatures) -> IbPortStatus:
    state = _STATES.get(info[32] & 0xF)
    if state == "down":
        return IbPortStatus("admin_down" if info[33] >> 4 == _DISABLED else "down")
    speed = _SPEEDS.get(info[35] >> 4, "")
    if features.extended_speeds and (extended := info[62] >> 4):
        speed = _EXTENDED_SPEEDS.get(extended, "")
    if features.xdr_speeds and (newest := info[56] >> 5 & 3):
        speed = "XDR" if newest == 1 else ""
    mtu = info[36] >> 4
    return IbPortStatus(state, _WIDTHS.get(info[31]), speed, 128 << mtu if 1 <= mtu <= 5 else None)


def decode_fec_mode(extended_info: bytes) -> str | None:
    """Return the FEC mode. An unknown mode is `rs`, as all newer ones are Reed-Solomon."""
    mask, mode = struct.unpack(">IH", extended_info)
    return _FEC_NAMES.get(mode, "rs") if mask & 1 else None


def decode_pkeys(table: bytes) -> str:
    keys = {key for (key,) in struct.iter_unpack(">H", table) if key & 0x7FFF}
    return ",".join(f"0x{key:04x}" for key in sorted(keys))


def decode_manager(manager_info: bytes, device: str | None) -> SubnetManager:
    guid = guid_text(int.from_bytes(manager_info[:8]))
    state = _MANAGER_STATES.get(manager_info[20] & 0xF, "inactive")
    return SubnetManager(
        guid=guid, device=device or guid, state=state, priority=manager_info[20] >> 4
    )
