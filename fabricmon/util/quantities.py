"""Parse and write sizes, speeds and ratios."""

import re
from typing import Any

_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?)"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgt])i?)?b?")
_RATIO = re.compile(rf"{_NUMBER}\s*(?::\s*{_NUMBER})?")
_SPEED = re.compile(
    r"(\d{1,15}(?:[.,]\d{1,2}|[.,]\d{1,9}(?=e\+?\d))?(?:e\+?\d\d?)?)\s*([gmt]?)(?:e|be|b|bps|b/s|bit/s)?"
)
_INFINIBAND_GBPS = {"qdr": 40, "fdr": 56, "edr": 100, "hdr100": 100, "hdr": 200, "ndr200": 200}
_INFINIBAND_GBPS |= {"ndr": 400, "xdr": 800}
_MAX_GBPS = 3200
_COPPER_MBPS = (1000, 2500)


def parse_size(value: Any) -> Any:
    """Parse a message size into bytes. `8G` is 8 GiB, as it is to nccl-tests."""
    if not isinstance(value, str):
        return value
    if not (match := _SIZE.fullmatch(value.strip().lower())):
        raise ValueError("expected bytes, or a size such as 64KiB or 8GiB")
    return round(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def parse_ratio(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = _RATIO.fullmatch(value.strip())
    if not match or float(match[2] or 1) == 0:
        raise ValueError("expected a ratio such as 1:1 or 3:2")
    return float(match[1]) / float(match[2] or 1)


def parse_speed(text: str) -> float | None:
    """Parse a link's speed into b/s. A bare number is Gb/s, Mb/s or b/s, whichever fits a link."""
    text = text.strip().lower()
    if text in _INFINIBAND_GBPS:
        return _INFINIBAND_GBPS[text] * 1e9
    if not (match := _SPEED.fullmatch(text)):
        return None
    number = float(match[1].replace(",", "."))
    scales = {"t": [1e12], "g": [1e9], "m": [1e6], "": [1e9, 1e6, 1]}[match[2]]
    fitting = [number * scale for scale in scales if 1e9 <= number * scale <= _MAX_GBPS * 1e9]
    return fitting[-1 if number in _COPPER_MBPS else 0] if fitting else None


def size_text(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def ratio_text(ratio: float) -> str:
    return f"{ratio:.3g}:1"


def percent_text(value: float | None, digits: int = 1) -> str:
    """Write a share as a percentage. It is never rounded up to 100% or down to 0%."""
    if value is None:
        return ""
    step = 10**-digits
    shown = 100 * value if value in (0, 1) else min(max(100 * value, step), 100 - step)
    return f"{round(shown, digits):g}%"


def scaled_text(value: float | None, unit: str = "") -> str:
    """Write a number with an SI prefix, as `1.5 GB`."""
    if value is None:
        return ""
    for prefix in ("", "k", "M", "G", "T", "P", "E"):
        if abs(value) < 999.5 or prefix == "E":
            break
        value /= 1000
    return f"{value:.3g} {prefix}{unit}".strip()
