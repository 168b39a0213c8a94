"""Builds queries for performance management attributes, and decodes the replies.

"Narrow" counters are those of PortCounters (4 to 32 bits). "Wide" ones are those of
PortCountersExtended (64 bits).
"""

import functools
import struct
from dataclasses import dataclass

from fabricmon.model.reading import Values
from fabricmon_collectors.ib_fabric.worker import MadQuery, Replies

CLASS_PORT_INFO: MadQuery = (0x01, 0, 0, 8)
SAMPLES_CONTROL: MadQuery = (0x10, 0, 1, 4)
_PORT_COUNTERS, _EXTENDED_COUNTERS, _FEC_COUNTERS = 0x12, 0x1D, 0x1F

_BYTES_IN_WORD = 4  # whatever the link's width
_MAX_32, _MAX_64 = 2**32 - 1, 2**64 - 1
_ALL_ONES = b"\xff" * 8
_TRAFFIC = ("tx_bytes", "rx_bytes", "tx_packets", "rx_packets")
_CASTS = (
    "tx_unicast_packets",
    "rx_unicast_packets",
    "tx_multicast_packets",
    "rx_multicast_packets",
)
# Both attributes list the errors in this order. The values are the narrow counters' maximums.
_ERRORS = {
    "symbol_errors": 0xFFFF,
    "link_recoveries": 0xFF,
    "link_downs": 0xFF,
    "rx_errors": 0xFFFF,
    "rx_remote_errors": 0xFFFF,
    "rx_relay_errors": 0xFFFF,
    "tx_discards": 0xFFFF,
    "tx_constraint_errors": 0xFF,
    "rx_constraint_errors": 0xFF,
    "link_integrity_errors": 0xF,
    "buffer_overruns": 0xF,
    "vl15_drops": 0xFFFF,
}
_NARROW = struct.Struct(">4xHBBHHHHBBxB2xH5I")
_NARROW_ERRORS, _NARROW_WAIT = slice(4, 24), slice(40, 44)
_FIRECODE = struct.Struct(">44x24I")  # corrected blocks on 12 lanes, then uncorrectable ones
_REED_SOLOMON = struct.Struct(">44x12I48x2I")  # corrected symbols on 12 lanes, then blocks

CounterValues = tuple[Values, tuple[str, ...]]
"""The counter values, and the signals among them that are saturated."""


@dataclass(frozen=True)
class PerfCapabilities:
    """Says which counters a node supports, according to its ClassPortInfo."""

    wide_traffic: bool
    casts: bool  # unicast and multicast packets
    wide_errors: bool
    xmit_wait: bool
    reed_solomon: bool

    @functools.cached_property
    def wide_names(self) -> tuple[str, ...]:
        """Return the fields of PortCountersExtended that this node supports."""
        errors = (*_ERRORS, "xmit_wait_ticks") if self.wide_errors else ()
        return (*_TRAFFIC, *(_CASTS if self.casts else ()), *errors)

    @functools.cached_property
    def wide_layout(self) -> struct.Struct:
        casts = "4Q" if self.casts else "32x"
        return struct.Struct(f">8x4Q{casts}{'13Q' if self.wide_errors else ''}")

    def wide_query(self, port: int) -> MadQuery:
        return (_EXTENDED_COUNTERS, 0, port, self.wide_layout.size)

    # Identical nodes share a tuple, which is sent once.
    @functools.lru_cache(maxsize=4096)  # noqa: B019 - there are few distinct capabilities
    def queries(self, ports: tuple[int, ...]) -> tuple[MadQuery, ...]:
        queries: list[MadQuery] = []
        for port in ports:
            if not self.wide_errors:
                queries.append((_PORT_COUNTERS, 0, port, _NARROW.size))
            if self.wide_traffic:
                queries.append(self.wide_query(port))
        return tuple(queries)

    def decode(self, replies: Replies) -> list[CounterValues]:
        """Return the counters of each queried port. A lost reply's signals are left out."""
        if self.wide_errors:
            return [(self.decode_wide(reply), ()) for reply in replies]
        if self.wide_traffic:
            return list(map(self._decode_pair, replies[::2], replies[1::2]))
        return [_narrow(reply, self.xmit_wait) if reply else ({}, ()) for reply in replies]

    def _decode_pair(self, narrow: bytes | None, wide: bytes | None) -> CounterValues:
        """Combine narrow errors with wide traffic."""
        # Never fall back to narrow traffic: the smaller value would look like a reset.
        if not narrow:
            return self.decode_wide(wide), ()
        errors, saturated = _narrow_errors(narrow[_NARROW_ERRORS])
        values = self._add_wide(errors.copy(), wide)
        return values, _add_wait(values, saturated, narrow) if self.xmit_wait else saturated

    def decode_wide(self, reply: bytes | None) -> Values:
        return self._add_wide({}, reply)

    def _add_wide(self, values: Values, reply: bytes | None) -> Values:
        if not reply:
            return values
        values.update(zip(self.wide_names, self.wide_layout.unpack(reply), strict=False))
        values["tx_bytes"] *= _BYTES_IN_WORD
        values["rx_bytes"] *= _BYTES_IN_WORD
        if _ALL_ONES in reply:  # no real counter gets this high, so the field is unsupported
            return {name: value for name, value in values.items() if value < _MAX_64}
        return values


@functools.lru_cache(maxsize=64)
def decode_capabilities(reply: bytes) -> PerfCapabilities:
    mask, second_word = struct.unpack(">2xHI", reply)
    wide_traffic = bool(mask & (1 << 9 | 1 << 10))
    return PerfCapabilities(
        wide_traffic=wide_traffic,
        casts=bool(mask & 1 << 9),
        wide_errors=wide_traffic and bool(second_word >> 5 & 1 << 1),
        xmit_wait=bool(mask & 1 << 12),
        reed_solomon=bool(mask & 1 << 14),
    )


def _narrow(reply: bytes, has_wait: bool) -> CounterValues:
    errors, saturated = _narrow_errors(reply[_NARROW_ERRORS])
    traffic = dict(zip(_TRAFFIC, _NARROW.unpack(reply)[-5:-1], strict=True))
    saturated += tuple(name for name, value in traffic.items() if value == _MAX_32)
    values = errors | traffic
    values["tx_bytes"] *= _BYTES_IN_WORD
    values["rx_bytes"] *= _BYTES_IN_WORD
    return values, _add_wait(values, saturated, reply) if has_wait else saturated


@functools.lru_cache(maxsize=1024)  # most ports show the same errors: none
def _narrow_errors(fields: bytes) -> CounterValues:
    *first, nibbles, vl15_drops = _NARROW.unpack(bytes(4) + fields + bytes(20))[:-5]
    values = dict(zip(_ERRORS, (*first, nibbles >> 4, nibbles & 0xF, vl15_drops), strict=True))
    return values, tuple(name for name, ceiling in _ERRORS.items() if values[name] == ceiling)


def _add_wait(values: Values, saturated: tuple[str, ...], narrow: bytes) -> tuple[str, ...]:
    ticks = values["xmit_wait_ticks"] = int.from_bytes(narrow[_NARROW_WAIT])
    return (*saturated, "xmit_wait_ticks") if ticks == _MAX_32 else saturated


def wait_tick_bits_per_lane(samples_control: bytes) -> int | None:
    """Return the XmitWait tick of a switch before Quantum, or None for the usual tick."""
    return 256 if samples_control[2] == 31 else None


def fec_query(port: int) -> MadQuery:
    return (_FEC_COUNTERS, 0, port, _REED_SOLOMON.size)


def decode_fec(reply: bytes, reed_solomon: bool, width: int, speed: str) -> CounterValues:
    """Decode PortExtendedSpeedsCounters, in its Reed-Solomon or its Firecode layout."""
    # From HDR on, a link may resend a block that FEC could not correct (PLR), and no standard
    # attribute says whether it does. Real losses show in the error counters.
    failed = "fec_uncorrectable_blocks" if speed in ("FDR", "EDR") else "fec_retried_blocks"
    if reed_solomon:
        *lanes, corrected, uncorrectable = _REED_SOLOMON.unpack(reply)
        blocks = {"fec_corrected_blocks": [corrected], failed: [uncorrectable]}
    else:
        lanes = list(_FIRECODE.unpack_from(reply))
        blocks = {"fec_corrected_blocks": lanes[:width], failed: lanes[12 : 12 + width]}
    values: Values = {name: sum(counts) for name, counts in blocks.items()}
    values["fec_lane_errors"] = {str(lane): count for lane, count in enumerate(lanes[:width], 1)}
    parts = blocks | {"fec_lane_errors": lanes[:width]}
    return values, tuple(name for name, counts in parts.items() if _MAX_32 in counts)
