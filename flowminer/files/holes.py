"""Runs of NULs that stand in place of rows.

A network share shows them where a write has not arrived yet, and a crash leaves them for good.
"""

from typing import NamedTuple

BLOCK_BYTES = 4096  # a page of a file's cache; buffered writers flush multiples of it too
HOLE_WAIT_SECONDS = 10  # later rows wait this long, so that a prompt fill keeps all rows in order
MAX_HOLES = 32  # remembered for one file, each at the cost of a read at every scan

_SHORTEST_RUN = bytes(8)  # fewer NULs are stray bytes in a row, or halves of UTF-16 characters


class Hole(NamedTuple):
    """Content that was passed over and is still to be read, from the start of the line in which the NULs begin."""

    start: int
    end: int
    starts_mid_line: bool = False  # the first part of that line was handed on


class Wait(NamedTuple):
    """All the holes that a file had at one time share one wait."""

    since: float
    size: int  # of the file then


def find_hole(data: bytes, offset: int, character_bytes: int) -> int | None:
    """Where in `data`, which was read at `offset`, the first hole is."""
    if b"\0" not in data:
        return None
    found = data.find(_SHORTEST_RUN)
    if character_bytes == 1:
        # A page that arrives late may lack only a few bytes, and those are at its edge.
        edges = range(-offset % BLOCK_BYTES, len(data) if found < 0 else found, BLOCK_BYTES)
        found = next((edge for edge in edges if b"\0" in data[max(0, edge - 1) : edge + 1]), found)
        found -= found > 0 and data[found] != 0
    return None if found < 0 else found + -found % character_bytes


def blank(data: bytes, offset: int, holes: tuple[Hole, ...]) -> bytes:
    """`data`, which was read at `offset`, with NULs over the holes, so that a fill does not change its checksum."""
    for hole in holes:
        start, end = max(hole.start - offset, 0), min(hole.end - offset, len(data))
        if start < end:
            data = data[:start] + bytes(end - start) + data[end:]
    return data
