"""Hashes of column names, by which the kernels know them whatever their case, spacing and punctuation."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

HASH_FACTOR = 1_000_003
HASH_MASK = (1 << 62) - 1
# What each byte adds to a name's hash: nothing, unless it is an ASCII letter or digit.
FOLDED = np.array([ord(chr(byte).lower()) if bytes([byte]).isalnum() else 0 for byte in range(256)], np.uint8)
# A JSON key is all that tells its column, and may be in any script, so there every other byte counts too.
KEY_FOLDED = np.where(np.arange(256) < 128, FOLDED, np.arange(256)).astype(np.uint8)
KEY_START = 1  # so that a key of nothing but signs has a hash


def name_hash(name: str, folded: NDArray[np.uint8] = FOLDED, digest: int = 0) -> int:
    """What the kernels compute from a name's bytes."""
    for byte in name.encode(errors="ignore"):
        if folded[byte]:
            digest = (digest * HASH_FACTOR + int(folded[byte])) & HASH_MASK
    return digest


def key_hash(key: str) -> int:
    return name_hash(key, KEY_FOLDED, KEY_START)


def name_table(numbers: Mapping[int, int]) -> NDArray[np.int64]:
    """Rows of (hash, number) for kernels to probe linearly; a hash of zero is a free row."""
    size = 4 << len(numbers).bit_length()
    rows = [(0, 0)] * size
    for digest, number in numbers.items():
        row = digest % size
        while rows[row][0]:
            row = (row + 1) % size
        rows[row] = (digest, number)
    return np.array(rows, np.int64)
