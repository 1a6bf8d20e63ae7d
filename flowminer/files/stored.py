"""Reads a stored file or a pipe from start to end."""

from collections.abc import Iterator
from typing import BinaryIO

from flowminer.errors import InputError
from flowminer.files.content import ContentError, open_content
from flowminer.files.lines import MAX_LINE_BYTES, cut, text_format_of

__all__ = ["MAX_LINE_BYTES", "read_blocks"]


def read_blocks(file: BinaryIO, name: str, block_bytes: int = 8 << 20) -> Iterator[bytes]:
    """Whole lines, decompressed and ASCII-compatible. A seekable file is read from its start at each call."""
    try:
        content = open_content(file)
        text_format = text_format_of(content)
        lines = cut(content, text_format, text_format.start, block_bytes)
        while lines.whole:
            yield lines.data
            lines = cut(content, text_format, lines.end, block_bytes)
        if content.error:  # what is left is half a row
            raise content.error
        if lines.data:
            yield lines.data
    except ContentError as error:
        raise InputError(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
