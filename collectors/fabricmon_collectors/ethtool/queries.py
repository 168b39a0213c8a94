"""Asks netlink for an interface's DCB settings, FEC counters and link downs, on any driver."""

import errno
import os
import struct
from functools import cache

from fabricmon.model.reading import Values
from fabricmon_collectors.host import netlink

_GETDCB, _IEEE_GET = 78, 21
_MESSAGE = struct.Struct("=BB2x")  # the header of both DCB and generic netlink
_NAME, _IEEE = 1, 13
_PFC, _APP_TABLE, _TRUST_TABLE = 2, 3, 11
_APP = struct.Struct("=BBH")
_DSCP, _PCP = 5, 255
# These drivers trust DSCP if, and only if, the table has a DSCP entry.
_TRUST_FOLLOWS_TABLE = {"mlx5_core", "ice"}

_CONTROLLER, _GET_FAMILY, _FAMILY_ID, _FAMILY_NAME = 16, 3, 1, 2
_LINKSTATE_GET, _FEC_GET = 6, 29
_HEADER, _HEADER_INDEX, _HEADER_FLAGS = 1, 1, 3
_COMPACT_BITSETS, _WITH_STATS = 0x1, 0x4
_LINK_DOWN_COUNT = 7
_FEC_STATS = 5
_FEC_SIGNALS = {2: "fec_corrected_blocks", 3: "fec_uncorrectable_blocks", 4: "fec_bit_errors"}


def read_dcb(interface: str, driver: str) -> dict[str, str]:
    """Read the PFC and DSCP settings from the kernel's Data Center Bridging (DCB) interface."""
    name = netlink.attribute(_NAME, os.fsencode(interface) + b"\0")
    (reply,) = netlink.request(netlink.ROUTE, _GETDCB, _MESSAGE.pack(0, _IEEE_GET) + name)
    return parse_dcb(reply, driver)


def parse_dcb(reply: bytes, driver: str) -> dict[str, str]:
    ieee = dict(netlink.attributes(dict(netlink.attributes(reply, _MESSAGE.size)).get(_IEEE, b"")))
    info = {}
    if pfc := ieee.get(_PFC):
        enabled = [str(priority) for priority in range(8) if pfc[1] >> priority & 1]
        info["pfc_priorities"] = ",".join(enabled) or "none"
    apps = (_APP.unpack_from(app) for _, app in netlink.attributes(ieee.get(_APP_TABLE, b"")))
    # A value may have several entries; the highest priority is reported.
    priorities = dict(sorted((dscp, to) for selector, to, dscp in apps if selector == _DSCP))
    if priorities:
        info["dscp_map"] = ",".join(f"{dscp}:{to}" for dscp, to in priorities.items())
    trusted = [selector[0] for _, selector in netlink.attributes(ieee.get(_TRUST_TABLE, b""))]
    if trusted and trusted[0] in (_DSCP, _PCP):
        info["trust"] = "dscp" if trusted[0] == _DSCP else "pcp"
    elif priorities:
        info["trust"] = "dscp"
    elif _APP_TABLE in ieee and driver in _TRUST_FOLLOWS_TABLE:
        info["trust"] = "pcp"
    return info


def fec_counters(index: int) -> Values:
    """Read the FEC counters. Each is an array that starts with the total, or is empty."""
    stats = _get(_FEC_GET, index).get(_FEC_STATS, b"")
    return {
        _FEC_SIGNALS[kind]: struct.unpack_from("=Q", array)[0]
        for kind, array in netlink.attributes(stats)
        if kind in _FEC_SIGNALS and array
    }


def link_downs(index: int) -> int | None:
    """Read the PHY's count of link downs, which includes those too short for the driver."""
    return netlink.u32(_get(_LINKSTATE_GET, index).get(_LINK_DOWN_COUNT))


def _get(command: int, index: int) -> dict[int, bytes]:
    header = netlink.attribute(_HEADER_INDEX, struct.pack("=I", index))
    header += netlink.attribute(_HEADER_FLAGS, struct.pack("=I", _COMPACT_BITSETS | _WITH_STATS))
    if not (family := _family()):
        return {}
    return _request(family, command, netlink.attribute(_HEADER | netlink.NESTED, header))


@cache
def _family() -> int | None:
    try:
        found = _request(_CONTROLLER, _GET_FAMILY, netlink.attribute(_FAMILY_NAME, b"ethtool\0"))
    except FileNotFoundError:  # before Linux 5.6
        return None
    return int(struct.unpack_from("=H", found[_FAMILY_ID])[0])


def _request(family: int, command: int, attributes: bytes) -> dict[int, bytes]:
    request = _MESSAGE.pack(command, 1) + attributes
    try:
        (reply,) = netlink.request(netlink.GENERIC, family, request)
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):  # the driver or kernel lacks it
            return {}
        raise
    return dict(netlink.attributes(reply, _MESSAGE.size))
