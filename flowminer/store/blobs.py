"""Named arrays as bytes: a version, a JSON header, the arrays' raw contents, and a checksum of all three."""

import json
import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

VERSION = 1
PART_BYTES = 1 << 20
_LEAD = struct.Struct("<HI")  # version, header length
_CHECKSUM = struct.Struct("<I")


def encode(arrays: Mapping[str, NDArray[Any]]) -> Iterator[bytes]:
    """The blob in parts, so that a large pane is never copied whole."""
    if any(array.dtype.hasobject for array in arrays.values()):
        raise TypeError("an array of Python objects cannot be stored")
    header = json.dumps([[key, dtype_to_descr(array.dtype), array.shape] for key, array in arrays.items()]).encode()
    part = _LEAD.pack(VERSION, len(header)) + header
    checksum = 0
    for array in arrays.values():
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        for start in range(0, len(raw), PART_BYTES):
            part += raw[start : start + PART_BYTES]
            if len(part) >= PART_BYTES:
                checksum = zlib.crc32(part, checksum)
                yield part
                part = b""
    yield part + _CHECKSUM.pack(zlib.crc32(part, checksum))


def decode(parts: Iterable[bytes]) -> Arrays:
    """Writable, aligned arrays. Raises ValueError if the blob is damaged."""
    blob = bytearray()
    for part in parts:
        blob += part
    body = memoryview(blob)[: -_CHECKSUM.size]
    if len(body) < _LEAD.size or blob[len(body) :] != _CHECKSUM.pack(zlib.crc32(body)):
        raise ValueError("a blob is missing or fails its checksum")
    version, header_length = _LEAD.unpack_from(body)
    if version != VERSION:
        raise ValueError(f"a blob has the unknown version {version}")
    offset = _LEAD.size + header_length
    arrays: Arrays = {}
    for key, description, shape in json.loads(blob[_LEAD.size : offset]):
        array = np.frombuffer(body, descr_to_dtype(description), math.prod(shape), offset)
        arrays[key] = array.reshape(shape).copy()
        offset += array.nbytes
    return arrays
