"""Column names, less the case, spacing and punctuation in which their spellings differ."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

HASH_FACTOR = 1_000_003
HASH_MASK = (1 << 62) - 1
# What each byte adds to a name's hash: nothing, unless it is an ASCII letter or digit.
FOLDED = np.array([ord(chr(byte).lower()) if bytes([byte]).isalnum() else 0 for byte in range(256)], np.uint8)


def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).lower().replace("\N{GREEK SMALL LETTER MU}", "u"))


def name_hash(name: str) -> int:
    """What the kernels compute from a name's bytes."""
    digest = 0
    for byte in name.encode("ascii", "ignore"):
        if FOLDED[byte]:
            digest = (digest * HASH_FACTOR + int(FOLDED[byte])) & HASH_MASK
    return digest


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
