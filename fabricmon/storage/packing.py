"""Pack plain data that contains NumPy arrays into compact bytes.

The format is a version byte, then through zlib: the length of a JSON text, that text, and the
arrays that it refers to. An array is little-endian, with the first byte of every item, then the
second, and so on. That compresses well, since similar numbers share their upper bytes.
"""

import io
import json
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from fabricmon.util.errors import RunError

VERSION = 1
_ARRAY = "@array"
_LEVEL = 2  # it packs as well as level 1 of zlib itself, in half the time
_USUAL_BYTES = 100_000  # a row that fits is decompressed without a further copy


def pack(tree: Any, plain: Callable[[Any], Any] = str, compress: bool = True) -> bytes:
    """Pack the data. `plain` converts each value that JSON cannot hold and that is not an array."""
    arrays: list[Any] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return plain(value)
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        return {_ARRAY: (arrays[-1].dtype.str, value.shape)}

    text = json.dumps(tree, default=set_aside, separators=(",", ":"), skipkeys=True).encode()
    compressor = zlib_ng.compressobj(_LEVEL if compress else 0)
    pieces = [bytes([VERSION]), compressor.compress(len(text).to_bytes(4, "little") + text)]
    for array in arrays:
        planes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
        pieces.append(compressor.compress(planes.tobytes()))
    return b"".join([*pieces, compressor.flush()])


class Planes(NamedTuple):
    """An array as it is packed: the first byte of every item, then the second, and so on."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: bytes

    def array(self) -> Any:
        width, count = self.dtype.itemsize, math.prod(self.shape)
        planes = np.frombuffer(self.data, np.uint8).reshape(width, count)
        items, zeros = np.zeros(self.shape, self.dtype), bytes(count)
        by_byte = items.reshape(-1).view(np.uint8)
        for byte in range(width):
            if not self.data.startswith(zeros, byte * count):  # most are all zero
                by_byte[byte::width] = planes[byte]
        return items


def unpack(data: bytes, arrays: bool = True) -> Any:
    """Unpack the data. Pass `arrays=False` if a device's text could pass for an array's marker."""
    text, rest = _decompress(data)

    def put_back(value: dict[str, Any]) -> Any:
        if len(value) != 1 or not isinstance(value.get(_ARRAY), list):
            return value
        return _read_planes(rest, *value[_ARRAY]).array()

    return json.loads(text, object_hook=put_back if arrays else None)


def unpack_planes(data: bytes) -> list[Planes]:
    """Split a packed list of arrays. A caller can then skip one that it has seen before."""
    text, rest = _decompress(data)
    return [_read_planes(rest, *each[_ARRAY]) for each in _markers(text)]


_markers = lru_cache(maxsize=64)(json.loads)


def _decompress(data: bytes) -> tuple[bytes, io.BytesIO]:
    """Return the JSON text, and the arrays after it."""
    # This comes first, as damage is likelier than a newer release.
    raw = io.BytesIO(zlib_ng.decompress(data[1:], bufsize=_USUAL_BYTES))
    if data[0] != VERSION:
        raise RunError(f"the database holds data of format {data[0]}, from a newer release")
    return raw.read(int.from_bytes(raw.read(4), "little")), raw


def _read_planes(rest: io.BytesIO, dtype: str, shape: list[int]) -> Planes:
    kind = np.dtype(dtype)
    return Planes(kind, tuple(shape), rest.read(kind.itemsize * math.prod(shape)))
