"""Calls the ethtool ioctl. These commands only read, and need no privilege."""

import ctypes
import fcntl
import mmap
import os
import socket
import struct

from fabricmon_collectors.host.netlink import text

_SIOCETHTOOL = 0x8946
_GSET, _GDRVINFO, _GPAUSEPARAM, _GSTRINGS, _GSTATS, _GFECPARAM = 0x1, 0x3, 0x12, 0x1B, 0x1D, 0x50
_STRING_SET_STATS = 1
_STRING_BYTES = 32
# The kernel takes no buffer size, and the driver's list may grow between calls. So the buffer is
# far larger than any driver needs. Untouched pages use no memory.
_BUFFER_BYTES = 2**18 * _STRING_BYTES

_FEC_NAMES = {1 << 2: "none", 1 << 3: "rs", 1 << 4: "firecode", 1 << 5: "rs272"}
_PAUSE_NAMES = {(False, False): "off", (True, False): "rx", (False, True): "tx", (True, True): "on"}


def _call(interface: str, *words: int) -> mmap.mmap:
    reply = mmap.mmap(-1, _BUFFER_BYTES, flags=mmap.MAP_PRIVATE)
    struct.pack_into(f"={len(words)}I", reply, 0, *words)
    address = ctypes.addressof(ctypes.c_char.from_buffer(reply))
    request = struct.pack("16sP16x", os.fsencode(interface), address)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
        fcntl.ioctl(channel, _SIOCETHTOOL, request)
    return reply


def driver_info(interface: str) -> tuple[str, str, str]:
    """Return the driver's name, its version and the firmware version."""
    with _call(interface, _GDRVINFO) as reply:
        driver, version, firmware = map(text, struct.unpack_from("=4x32s32s32s", reply))
    # Over InfiniBand, mlx5 calls itself `mlx5_core[ib_ipoib]`.
    return driver.partition("[")[0], version, "" if firmware == "N/A" else firmware


def packed_names(interface: str) -> bytes:
    """Return the counter names as raw bytes, which are cheap to compare."""
    with _call(interface, _GSTRINGS, _STRING_SET_STATS) as reply:
        (count,) = struct.unpack_from("=8xI", reply)
        return reply[12 : 12 + count * _STRING_BYTES]


def unpack_names(packed: bytes) -> list[str]:
    """Split and strip the names. Older mlx5 drivers end one with a space."""
    starts = range(0, len(packed), _STRING_BYTES)
    return [text(packed[at : at + _STRING_BYTES]).strip() for at in starts]


def counts(interface: str) -> tuple[int, ...]:
    with _call(interface, _GSTATS) as reply:
        (count,) = struct.unpack_from("=4xI", reply)
        return struct.unpack_from(f"={count}Q", reply, 8)


def speed_bps(interface: str) -> float | None:
    with _call(interface, _GSET) as reply:
        low, high = struct.unpack_from("=12xH14xH", reply)
    megabits = high << 16 | low
    return None if megabits in (0, 0xFFFF, 0xFFFFFFFF) else megabits * 1e6


def global_pause(interface: str) -> str:
    with _call(interface, _GPAUSEPARAM) as reply:
        rx, tx = struct.unpack_from("=8xII", reply)
    return _PAUSE_NAMES[bool(rx), bool(tx)]


def active_fec(interface: str) -> str:
    with _call(interface, _GFECPARAM) as reply:
        (active,) = struct.unpack_from("=4xI", reply)
    return next((name for bit, name in _FEC_NAMES.items() if active & bit), "")
