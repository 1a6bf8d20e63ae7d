"""The evidence, in names, sizes and times, that one file came from another."""

import os

from flowminer.files.content import MAGIC_BYTES
from flowminer.files.names import age_of, is_rotated, series_of, uncompressed, unrotated
from flowminer.files.opened import LINE_HASH_BYTES, Opened
from flowminer.files.stream import FileStat, Stream


def name_changes(path: str) -> tuple[bool, bool, bool]:
    """Whether the name is compressed, rotated and stamped. The one that a writer uses is none of these."""
    return path != uncompressed(path), is_rotated(path), path != series_of(path)


def is_empty_archive(file: FileStat) -> bool:
    return file.size < MAGIC_BYTES and file.path != uncompressed(file.path)


def may_be_copy(path: str) -> bool:
    return any(name_changes(path))


def is_rotation(stream: Stream, path: str) -> bool:
    """Whether rotation or compression could have turned the stream's name into `path`."""
    old = stream.file.path
    if uncompressed(old) == uncompressed(path):
        return old != path
    if unrotated(path) != path and os.path.basename(unrotated(path)) == os.path.basename(unrotated(old)):
        grew_older = age_of(os.path.basename(path))[:-1] <= age_of(os.path.basename(old))[:-1]
        return grew_older and (stream.has_rows or os.path.dirname(path) == os.path.dirname(old))
    gained_stamp = unrotated(stream.origin) == stream.series and unrotated(path) != series_of(path)
    return gained_stamp and os.path.basename(series_of(path)) == os.path.basename(stream.series)


def looks_reused(stream: Stream, file: FileStat) -> bool:
    """A rename keeps the mtime and an append adds bytes, so a file that did neither is another file."""
    moved = file.path != stream.file.path or stream.gone
    appended = file.size > stream.file.size and stream.file.path == uncompressed(stream.file.path)
    return moved and not (appended or file.same_version(stream.file)) and not is_rotation(stream, file.path)


def may_succeed(stream: Stream, file: FileStat) -> bool:
    if file.inode == stream.file.inode:
        same_name = file.path == stream.file.path or file.same_version(stream.file) or is_rotation(stream, file.path)
        return (same_name or (stream.has_rows and file.size > 0)) and not looks_reused(stream, file)
    replaced = file.path == stream.file.path and not stream.gone  # as rsync and editors do
    moved = file.same_version(stream.file) and os.path.basename(file.path) == os.path.basename(stream.file.path)
    return replaced or moved or is_rotation(stream, file.path)


def may_be_part(stream: Stream, file: FileStat, opened: Opened) -> bool:
    """One line in common may be only a header, so then the file must be known for a copy already."""
    if stream.copied or file.inode[1] in stream.copies:
        return True
    return file.inode != stream.file.inode and len(opened.head) > LINE_HASH_BYTES


def repeats(copy: Opened, copy_file: FileStat, original: Opened, original_file: FileStat) -> bool:
    same_name = uncompressed(copy_file.path) == uncompressed(original_file.path)
    if same_name and original.content.compressed and copy.first_bytes.startswith(original.first_bytes):
        return True
    if not original.first_bytes.startswith(copy.first_bytes):
        return False
    if same_name or original.content.compressed:
        return True
    length = copy.length()
    if length == original.length() and original_file.mtime_ns > copy_file.mtime_ns:
        return False  # a copy is never older than what it copies
    return copy.tail_before(length) == original.tail_before(length)
