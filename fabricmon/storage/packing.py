"""Plain data with NumPy arrays in it, as compact bytes.

A version byte, then through zlib: the length of a JSON text, that text, and the arrays that it
refers to. An array is little-endian, with the first byte of every item, then the second, and so
on, since numbers that are alike share their upper bytes.
"""

import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fabricmon.model.errors import RunError

VERSION = 1
_ARRAY = "@array"


def pack(tree: Any, plain: Callable[[Any], Any] = str) -> bytes:
    """`plain` turns anything else into what JSON can hold."""
    arrays: list[Any] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return plain(value)
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        return {_ARRAY: (arrays[-1].dtype.str, value.shape)}

    text = json.dumps(tree, default=set_aside, separators=(",", ":"), skipkeys=True).encode()
    squeezer = zlib.compressobj(1)
    pieces = [bytes([VERSION]), squeezer.compress(len(text).to_bytes(4, "little") + text)]
    for array in arrays:
        planes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
        pieces.append(squeezer.compress(planes.tobytes()))
    return b"".join([*pieces, squeezer.flush()])


def unpack(data: bytes, arrays: bool = True) -> Any:
    """Without `arrays`, nothing in the data is taken for one."""
    raw = zlib.decompress(data[1:])  # first, as damage is likelier than a newer release
    if data[0] != VERSION:
        raise RunError(f"the database holds data of format {data[0]}, from a newer release")
    end = offset = 4 + int.from_bytes(raw[:4], "little")

    def put_back(value: dict[str, Any]) -> Any:
        nonlocal offset
        if len(value) != 1 or not isinstance(value.get(_ARRAY), list):
            return value
        dtype, shape = np.dtype(value[_ARRAY][0]), value[_ARRAY][1]
        size = dtype.itemsize
        for length in shape:
            size *= length
        planes = np.frombuffer(raw, np.uint8, size, offset).reshape(dtype.itemsize, -1)
        offset += size
        return planes.T.copy().view(dtype).reshape(shape)

    return json.loads(raw[4:end], object_hook=put_back if arrays else None)
