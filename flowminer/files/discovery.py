"""Which files the PATHs of a command stand for."""

from collections.abc import Collection, Sequence
from pathlib import Path

from flowminer.errors import InputError
from flowminer.files.content import open_content
from flowminer.files.listing import Listing
from flowminer.files.names import age_of, series_of, uncompressed
from flowminer.files.paths import why_nothing
from flowminer.files.stream import Inode

_COMPARED_BYTES = 1 << 20


def find_files(paths: Sequence[str], exclude: Collection[Path] = ()) -> list[Path]:
    """Each file once, series by series and oldest first. A PATH that yields no file is an error."""
    files: dict[Inode, str] = {}
    for path in paths:
        listing = Listing([path], exclude)
        listing.refresh()
        for entry, error in listing.errors.items():
            raise InputError(f"{entry.path}: {error.strerror}") from error
        found = sorted((e.links, e.path, inode) for inode, entries in listing.names.items() for e in entries)
        if not found:
            raise InputError(f"{path}: {why_nothing(path)}")
        names = {name for _, name, _ in found}
        for _, name, inode in found:
            plain = uncompressed(name)
            if not (plain != name and plain in names and _is_archive_of(name, plain)):
                files.setdefault(inode, name)
    return [Path(name) for name in sorted(files.values(), key=lambda name: (series_of(name), age_of(name)))]


def _is_archive_of(archive: str, plain: str) -> bool:
    """Both are there while the file is being compressed, and after gzip --keep."""
    try:
        with open(archive, "rb") as packed, open(plain, "rb") as file:
            return file.read(_COMPARED_BYTES).startswith(open_content(packed).read(0, _COMPARED_BYTES))
    except OSError:
        return False  # whoever reads the files reports it
