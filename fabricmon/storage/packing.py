"""Pack plain data that contains NumPy arrays into compact bytes.

The format is a version byte, then through zlib: the length of a JSON text, that text, and the
arrays that it refers to. An array is little-endian, with the first byte of every item, then the
second, and so on. That compresses well, since similar numbers share their upper bytes.
"""

import json
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fabricmon.util.errors import RunError

VERSION = 1
_ARRAY = "@array"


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
    compressor = zlib.compressobj(zlib.Z_BEST_SPEED if compress else zlib.Z_NO_COMPRESSION)
    pieces = [bytes([VERSION]), compressor.compress(len(text).to_bytes(4, "little") + text)]
    for array in arrays:
        planes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
        pieces.append(compressor.compress(planes.tobytes()))
    return b"".join([*pieces, compressor.flush()])


def unpack(data: bytes, arrays: bool = True) -> Any:
    """Unpack the data. Pass `arrays=False` if a device's text could pass for an array's marker."""
    raw = zlib.decompress(data[1:])  # first, as damage is likelier than a newer release
    if data[0] != VERSION:
        raise RunError(f"the database holds data of format {data[0]}, from a newer release")
    end = offset = 4 + int.from_bytes(raw[:4], "little")

    def put_back(value: dict[str, Any]) -> Any:
        nonlocal offset
        if len(value) != 1 or not isinstance(value.get(_ARRAY), list):
            return value
        dtype, shape = np.dtype(value[_ARRAY][0]), value[_ARRAY][1]
        width, count = dtype.itemsize, math.prod(shape)
        planes = np.frombuffer(raw, np.uint8, width * count, offset).reshape(width, count)
        items, zeros = np.zeros((count, width), np.uint8), bytes(count)
        for byte in range(width):
            if not raw.startswith(zeros, offset):  # most are all zero
                items[:, byte] = planes[byte]
            offset += count
        return items.view(dtype).reshape(shape)

    return json.loads(raw[4:end], object_hook=put_back if arrays else None)
