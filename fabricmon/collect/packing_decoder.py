"""Decode a recording's lines straight into packed values, which takes half the time of dicts.

A source reports the same signals for a device again and again. So its first line shows which fields
to expect, and msgspec decodes the later ones into structs with just those fields.
"""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from fabricmon.collect.packed_values import PackedReading, row_format
from fabricmon.collect.salvage import DECODE_ERRORS, decode_reading
from fabricmon.model.reading import FORMAT_VERSION, PortReading, Reading, Values
from fabricmon.model.signals import INDEX_RANGES, SIGNALS

MAX_SHAPES, MAX_SOURCES = 64, 2**18
MAX_LINE_BYTES = 2**19  # which bounds what the caches below hold
_INDEXES = {str(index) for each in INDEX_RANGES.values() for index in each}
_SOURCE = re.compile(rb'"source": ?"([^"]{0,255})", ?"device": ?"([^"]{0,255})"')

# These are long, and the same from line to line, so each text of theirs is decoded only once.
_REPEATED_FIELDS = ("info", Raw, Raw(b"{}")), ("wraps", Raw, Raw(b"[]"))
_info = lru_cache(maxsize=256)(msgspec.json.Decoder(dict[str, Any]).decode)
_wraps = lru_cache(maxsize=256)(msgspec.json.Decoder(tuple[str, ...]).decode)

Shape = tuple[tuple[str, tuple[str, ...] | None], ...]
"""The signals of a port, each with its indexes."""


class PackingDecoder:
    """Gives the same readings as `decode_reading`, and leaves each unexpected line to it."""

    def __init__(self) -> None:
        self._by_shape: dict[Shape, _ShapeDecoder] = {}
        self._by_source: dict[tuple[bytes, ...], _ShapeDecoder] = {}

    def __call__(self, line: bytes, report: Callable[[str], None]) -> Reading:
        if len(line) > MAX_LINE_BYTES or not (found := _SOURCE.search(line)):
            return decode_reading(line, report)
        if expected := self._by_source.get(source := found.groups()):
            with suppress(*DECODE_ERRORS, struct.error):
                return expected.decode(line)
            del self._by_source[source]
        reading = decode_reading(line, report)
        if len(self._by_source) < MAX_SOURCES and (decoder := self._decoder_for(reading.ports)):
            self._by_source[source] = decoder
        return reading

    def _decoder_for(self, ports: list[PortReading]) -> "_ShapeDecoder | None":
        """Return a decoder for these ports, unless they differ in their signals."""
        if not ports or any(port.values.keys() != ports[0].values.keys() for port in ports):
            return None
        shape = _shape_of(ports[0].values)
        if shape not in self._by_shape and len(self._by_shape) < MAX_SHAPES and _is_known(shape):
            self._by_shape[shape] = _ShapeDecoder(shape)
        return self._by_shape.get(shape)


def _shape_of(values: Values) -> Shape:
    return tuple((name, tuple(v) if type(v) is dict else None) for name, v in values.items())


def _is_known(shape: Shape) -> bool:
    """Return whether the catalogue has every name and index. They become the names of fields."""
    return all(name in SIGNALS and _INDEXES.issuperset(indexes or ()) for name, indexes in shape)


class _ShapeDecoder:
    """Decodes the lines whose ports all have one shape. Any other line raises an error."""

    def __init__(self, shape: Shape) -> None:
        plain = [name for name, indexes in shape if indexes is None]
        indexed = {name: indexes for name, indexes in shape if indexes is not None}
        types: dict[str, type] = {name: _number_type(name) for name in plain}
        for name, indexes in indexed.items():
            types[name] = _struct_of(dict.fromkeys(indexes, _number_type(name)))
        port = _with_fields(PortReading, ("values", _struct_of(types)), *_REPEATED_FIELDS)
        reading = _with_fields(PackedReading, ("ports", list[port]))  # type: ignore[valid-type]
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(reading).decode

        fields = [(name, None) for name in plain] + [(n, i) for n in indexed for i in indexed[n]]
        self._layout, self._pack = row_format(fields)
        self._plain = len(plain)

    def decode(self, line: bytes) -> Reading:
        reading = self._decode(line)
        if reading.v != FORMAT_VERSION:
            raise ValueError
        layout, pack, plain, rows = self._layout, self._pack, self._plain, []
        for port in reading.ports:
            values = astuple(port.values)
            if len(values) > plain:
                values = (*values[:plain], *chain.from_iterable(map(astuple, values[plain:])))
            rows.append(pack(*values))
            port.values = layout
            port.info, port.wraps = _info(bytes(port.info)), _wraps(bytes(port.wraps))
        reading.cells = b"".join(rows)
        packed: Reading = reading
        return packed


def _number_type(signal: str) -> type:
    return int if SIGNALS[signal].is_count else float


def _struct_of(types: dict[str, type]) -> type:
    """Return a struct that takes just these keys of a JSON object, and needs them all."""
    fields = [(f"_{key}", kind, msgspec.field(name=key)) for key, kind in types.items()]
    return msgspec.defstruct("Values", fields, forbid_unknown_fields=True, gc=False)


def _with_fields(base: type, *fields: Any) -> type:
    return msgspec.defstruct(base.__name__, fields, bases=(base,), kw_only=True, gc=False)
