"""Lists the fields that a profile can map a leaf to, and how each value is parsed."""

import base64
import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fabricmon.model.info import DEVICE_INFO, PORT_INFO
from fabricmon.model.signals import DARK_DBM, INDEX_RANGES, SIGNALS, Signal

MAX_TEXT = 255
_NO_VALUE = {"", "n/a", "na", "none", "unknown"}
_SPEED = re.compile(r"SPEED_(\d+)([MG])B")
_MAC = re.compile(r"[0-9a-f]{2}([:\- ]?[0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}")
_FEC_MODES = ("none", "firecode", "rs", "rs272", "rs528", "rs544")
_FEC = {"disabled": "none", "fc": "firecode"} | {mode: mode for mode in _FEC_MODES}
_TRUST = {"dscp": "dscp", "pcp": "pcp", "cos": "pcp", "dot1p": "pcp"}
_DSCPS = range(64)
ECN_THRESHOLDS = (
    "ecn_min_bytes",
    "ecn_max_bytes",
    "ecn_min_percent",
    "ecn_max_percent",
    "ecn_probability_percent",
)


@dataclass(frozen=True)
class LeafField:
    """A `counter` is reported once, a `gauge` until it is old, a `fact` until its stream ends."""

    kind: Literal["counter", "gauge", "fact"]
    read: Callable[[Any], Any]  # returns None for "no value"; raises ValueError if invalid
    index: range | Literal["text"] | None = None


def text(value: Any) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, list):
        value = ",".join(map(str, value))
    printable = "".join(filter(str.isprintable, str(value)[: 4 * MAX_TEXT]))
    return printable.strip()[:MAX_TEXT] or None


def mac(value: Any) -> str | None:
    spelled = str(value).lower()
    if not _MAC.fullmatch(spelled):
        return None
    address = bytes.fromhex(re.sub("[^0-9a-f]", "", spelled))
    return address.hex(":") if any(address) else None


def _label(value: Any) -> str | None:
    label = text(value)
    return None if label is None or label.lower() in _NO_VALUE else label


def _word(value: Any) -> str:
    """Return an enumeration or identity in lower case, without its module."""
    return (text(value) or "").rpartition(":")[2].lower()


def _count(value: Any) -> int | None:
    if isinstance(value, str):
        if not value.isdecimal() and value.strip().lower() in _NO_VALUE:
            return None
        value = int(value)
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not int or not -(2**63) <= value < 2**64:
        raise ValueError("not a counter")
    return value if value >= 0 else None  # some agents say -1 for "unsupported"


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        if value.strip().lower() in _NO_VALUE:
            return None
        if value.endswith("="):  # JSON spells a binary float in base64
            value = base64.b64decode(value)
    if isinstance(value, bytes):
        if len(value) != 4:
            raise ValueError("not a 32-bit float")
        return round_float32(struct.unpack(">f", value)[0])
    if isinstance(value, bool | list):
        raise ValueError("not a number")
    return float(value)


def round_float32(single: float) -> float:
    """Drop the false digits that appear when a 32-bit float is widened."""
    return float(f"{single:.7g}")


def _finite(value: Any) -> float | None:
    number = _number(value)
    return number if number is not None and math.isfinite(number) else None


def _dbm(value: Any) -> float | None:
    number = _number(value)
    return None if number is None or not number < math.inf else max(number, DARK_DBM)


def _ratio(value: Any) -> float | None:
    number = _number(value)
    return number if number is not None and 0 <= number <= 1 else None


def _speed(value: Any) -> float | None:
    if isinstance(value, str) and "SPEED_" in value:
        named = _SPEED.search(value)
        return int(named[1]) * (1e6 if named[2] == "M" else 1e9) if named else None
    return _count(value) or None


def _mtu(value: Any) -> str | None:
    size = _count(value)
    return str(size) if size else None


def _fec(value: Any) -> str | None:
    """Translate a FEC mode, such as `FEC_RS544_2X_INTERLEAVE` to `rs544`."""
    return _FEC.get(_word(value).removeprefix("fec_").partition("_")[0])


def _numbers(value: Any) -> tuple[int, ...]:
    return tuple(sorted({int(digits) for digits in re.findall(r"\d+", text(value) or "")}))


def _priorities(value: Any) -> str:
    return ",".join(map(str, _numbers(value))) or "none"


def _bitmap(value: Any) -> str:
    """Read a hexadecimal bitmap of priorities, with priority 0 in the lowest bit."""
    bits = int(text(value) or "0", 16)
    if not 0 <= bits <= 0xFF:
        raise ValueError("not a bitmap of priorities")
    return _priorities([priority for priority in range(8) if bits >> priority & 1])


def _dscps(value: Any) -> tuple[int, ...] | None:
    values = _numbers(value)
    if values and values[-1] not in _DSCPS:
        raise ValueError("not a DSCP value")
    return values or None


def _reference(value: Any) -> str | None:
    """Older SONiC writes `[WRED_PROFILE|NAME]` for `NAME`."""
    name = text(value)
    return name and re.sub(r"^\[\w+\|(.+)\]$", r"\1", name)


def _marks(value: Any) -> bool:
    """Return whether ECN is on. SONiC names the colours that it marks; the default is green."""
    return bool({"true", "all", "green"} & set(_word(value).split("_")))


def _pause(value: Any) -> str | None:
    word = _word(value)
    return word if word in ("on", "off", "rx", "tx") else {"true": "on", "false": "off"}.get(word)


def _form(value: Any) -> str | None:
    """Translate a form factor, such as `openconfig-transport-types:QSFP56_DD` to `QSFP56-DD`."""
    form = _label(value)
    return form and form.rpartition(":")[2].replace("_PLUS", "+").replace("_", "-")


def _signal(signal: Signal) -> LeafField:
    index = INDEX_RANGES[signal.index] if signal.index else None
    if signal.kind == "counter":
        return LeafField("counter", _count, index)
    if signal.index == "lane":
        index = range(INDEX_RANGES["lane"].stop)  # some switches count lanes from 0
    read = {"dBm": _dbm, "ratio": _ratio}.get(signal.unit, _finite)
    return LeafField("fact" if signal.topic == "limit" else "gauge", read, index)


FIELDS: dict[str, LeafField] = {
    **{name: _signal(signal) for name, signal in SIGNALS.items()},
    **{name: LeafField("fact", _label) for name in PORT_INFO | DEVICE_INFO},
    "mtu": LeafField("fact", _mtu),
    "fec": LeafField("fact", _fec),
    "pfc_priorities": LeafField("fact", _priorities),
    "ecn_priorities": LeafField("fact", _priorities),
    "trust": LeafField("fact", lambda value: _TRUST.get(_word(value))),
    "global_pause": LeafField("fact", _pause),
    "module_type": LeafField("fact", _form),
    # Counters that signals are computed from.
    "link_transitions": LeafField("counter", _count),
    "rx_broadcast_packets": LeafField("counter", _count),
    "tx_broadcast_packets": LeafField("counter", _count),
    "rx_non_unicast_packets": LeafField("counter", _count),
    "tx_non_unicast_packets": LeafField("counter", _count),
    # What a port or component is, and what it is joined to.
    "name": LeafField("fact", text),
    "type": LeafField("fact", _word),
    "oper_status": LeafField("fact", _word),
    "admin_status": LeafField("fact", _word),
    "speed_bps": LeafField("fact", _speed),
    "mac": LeafField("fact", mac),
    "management": LeafField("fact", _word),
    "member_of": LeafField("fact", lambda value: True, "text"),
    "transceiver": LeafField("fact", text),
    "channels": LeafField("fact", _numbers),
    "present": LeafField("fact", _word),
    "peer_name": LeafField("fact", text, "text"),
    "peer_chassis": LeafField("fact", text, "text"),
    "peer_port": LeafField("fact", text, "text"),
    "peer_description": LeafField("fact", text, "text"),
    # Inputs of a port's lossless settings: first the port's own, then those of a `{qos}`.
    "pfc_bitmap": LeafField("fact", _bitmap),
    "dscp_classifier": LeafField("fact", _reference),
    "pcp_classifier": LeafField("fact", _reference),
    "queue_profile": LeafField("fact", _reference, "text"),
    "queue_scheduler": LeafField("fact", _reference, "text"),
    "dscp_priority": LeafField("fact", _count, _DSCPS),
    "term_dscps": LeafField("fact", _dscps, "text"),
    "term_group": LeafField("fact", text, "text"),
    "group_queue": LeafField("fact", text),
    "queue_number": LeafField("fact", _count),
    "ecn": LeafField("fact", _marks),
    **{name: LeafField("fact", _count) for name in ECN_THRESHOLDS},
}
