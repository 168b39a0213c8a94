"""Decode a reading from JSON, and salvage the valid parts of one that has errors."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from fabricmon.model.reading import FORMAT_VERSION, PortReading, Reading
from fabricmon.util.files import decode_text

T = TypeVar("T", Reading, PortReading)
DECODE_ERRORS = (ValueError, RecursionError, msgspec.MsgspecError)
_ENUM_KEYS = ("kind", "link_layer", "state")
_decode_strictly = msgspec.json.Decoder(Reading).decode


class BrokenReadingError(ValueError):
    """No part of the reading can be used."""


class UnknownVersionError(BrokenReadingError):
    def __init__(self, version: Any) -> None:
        shown = json.dumps(version)[:20]
        super().__init__(f"unknown format version {shown}; expected the number {FORMAT_VERSION}")


def decode_reading(line: bytes, report: Callable[[str], None]) -> Reading:
    """Decode one line. Raises `BrokenReadingError` if nothing can be salvaged."""
    try:
        reading = _decode_strictly(line)
    except DECODE_ERRORS:
        return salvage(line, report)
    if reading.v != FORMAT_VERSION:
        raise UnknownVersionError(reading.v)
    if b"null" in line:
        _drop_null_values(reading)
    return reading


def salvage(line: bytes, report: Callable[[str], None]) -> Reading:
    """Decode a line that has errors. Each invalid port or optional key is reported and left out."""
    data = _parse(line)
    if "v" in data and (data["v"] != FORMAT_VERSION or data["v"] is True):
        raise UnknownVersionError(data["v"])
    ports = data.pop("ports", None) or []
    if isinstance(data.get("time"), int | float) and 1e12 < data["time"] < 1e19:
        raise BrokenReadingError("`time` must be in seconds, not milliseconds or less")
    # A reading must not slip into the default fabric because its own is invalid.
    reading = _convert(data, Reading, ("v", "time", "source", "device", "kind", "fabric"), report)
    if not isinstance(ports, list):
        raise BrokenReadingError("`ports` is not a list")
    problems: list[str] = []
    for number, port in enumerate(ports, 1):
        found: list[str] = []
        try:
            reading.ports.append(_convert(port, PortReading, ("name",), found.append))
        except BrokenReadingError as error:
            found.append(f"left out: {error}")
        problems += [f"port {number}: {problem}" for problem in found]
    if problems:
        report(problems[0] + (f" (and {len(problems) - 1} more)" if problems[1:] else ""))
    _drop_null_values(reading)
    return reading


def _drop_null_values(reading: Reading) -> None:
    """Remove null values, which mean the same as absent ones."""
    for port in reading.ports:
        port.values = _without_nulls(port.values)
        for name, value in port.values.items():
            if type(value) is dict and None in value.values():
                port.values[name] = _without_nulls(value)


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    if None not in values.values():
        return values
    return {key: value for key, value in values.items() if value is not None}


def _parse(line: bytes) -> dict[str, Any]:
    try:
        data = json.loads(decode_text(line), parse_constant=lambda name: None)  # NaN and Infinity
    except json.JSONDecodeError as error:
        raise BrokenReadingError(f"not JSON: {error.msg}, at column {error.colno}") from None
    except (ValueError, RecursionError):
        raise BrokenReadingError("nested too deeply, or a number too long") from None
    if not isinstance(data, dict):
        raise BrokenReadingError("not a JSON object")
    return data


def _convert(data: Any, kind: type[T], needed: tuple[str, ...], report: Callable[[str], None]) -> T:
    if not isinstance(data, dict):
        raise BrokenReadingError("not a JSON object")
    fields = kind.__struct_fields__
    data = _normalise({key: data[key] for key in fields if data.get(key) is not None})
    try:
        return _decode(data, kind)
    except DECODE_ERRORS:
        required = {key: data[key] for key in needed if key in data}
    try:
        result = _decode(required, kind)
    except DECODE_ERRORS as error:
        raise BrokenReadingError(str(error)[:200]) from None
    for key in (key for key in data if key not in needed):
        try:
            setattr(result, key, getattr(_decode(required | {key: data[key]}, kind), key))
        except DECODE_ERRORS as error:
            report(f"ignored `{key}`: {str(error)[:200]}")
    return result


def _normalise(data: dict[str, Any]) -> dict[str, Any]:
    """Accept a port's name as a number, and fixed words in any case."""
    for key in ("name", "port"):
        if type(data.get(key)) is int:
            data[key] = str(data[key])
    for key in _ENUM_KEYS:
        if isinstance(data.get(key), str):
            data[key] = data[key].strip().lower()
    if isinstance(data.get("peer"), dict):
        data["peer"] = _normalise({k: v for k, v in data["peer"].items() if k != "peer"})
    return data


def _decode(data: dict[str, Any], kind: type[T]) -> T:
    # Going through JSON refuses lone surrogates, and turns infinities into nulls.
    return msgspec.json.decode(msgspec.json.encode(data), type=kind, strict=False)
