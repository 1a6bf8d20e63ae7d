"""Which files a PATH stands for."""

import glob
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from flowminer.errors import InputError
from flowminer.files.content import open_content
from flowminer.files.names import age_of, is_flow_name, is_rotated, series_of, uncompressed, unrotated

OnError = Callable[[str, OSError], None]

_COMPARED_BYTES = 1 << 20
LEFT_ALONE = re.compile(
    r"^[.~#]|^_(?:temporary|tmp|success|spark_metadata|delta_log)\b|^(?:lost\+found|__pycache__|__macosx)$"
    r"|\.(?:tmp|temp|part|partial|filepart|crdownload|inprogress|swp)(?:\.[a-z][a-z0-9.]*)?$|~$"
    r"|^nfcapd\.current\b|\.truth\.json$|\.(?:md|md5|sha256)$"
    r"|^(?:readme|license|licence|notice|changelog|requirements|md5sums?|sha256sums?)(?:\.[a-z]+)?$",
    re.I,
)


def find_files(paths: Sequence[str], exclude: Collection[Path] = ()) -> list[Path]:
    """Each file once, series by series and oldest first. A PATH that yields no file is an error."""

    def refuse(path: str, error: OSError) -> None:
        raise InputError(f"{path}: {error.strerror}") from error

    files: dict[tuple[int, int], str] = {}
    for path in paths:
        found = list(walk(path, exclude, refuse))
        if not found:
            raise InputError(f"{path}: {_why_nothing(path)}")
        names = {name for name, _ in found}
        for name, status in sorted(found, key=lambda entry: (os.path.islink(entry[0]), entry[0])):
            plain = uncompressed(name)
            if not (plain != name and plain in names and _is_archive_of(name, plain)):
                files.setdefault((status.st_dev, status.st_ino), name)
    return [Path(name) for name in sorted(files.values(), key=lambda name: (series_of(name), age_of(name)))]


def walk(path: str, exclude: Collection[Path], on_error: OnError) -> Iterator[tuple[str, os.stat_result]]:
    """The files that one PATH stands for now. Links are followed, so a file may come under several names."""
    walker = _Walker(exclude, on_error)
    if os.path.lexists(path) or not is_glob(path):
        yield from walker.visit(path, named=True)
        return
    # A pattern that ends in a wildcard chooses no kind of file, so it finds what a folder would.
    any_kind = os.path.basename(path).strip("*") == ""
    for match in sorted(glob.iglob(path, recursive=True)):
        name = os.path.basename(match)
        if not LEFT_ALONE.search(name) and (not any_kind or is_flow_name(name) or os.path.isdir(match)):
            yield from walker.visit(match, named=False)


def walk_rotated(path: str, exclude: Collection[Path], known: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """What rotation made of a PATH that is a file or a glob, such as flows.csv.1 of flows.csv."""
    if os.path.isdir(path):
        return
    patterns = {path} if is_glob(path) else {glob.escape(path), glob.escape(os.path.realpath(path))}
    walker = _Walker(exclude, lambda path, error: None)
    for pattern in patterns:
        stem, extension = os.path.splitext(pattern)
        for match in {
            *glob.iglob(f"{pattern}[-._]*", recursive=True),
            *glob.iglob(f"{stem}[-._]*{extension}*"),
        } - known:
            sources = (uncompressed(match), unrotated(match), series_of(match))
            if any(source != match and fnmatch(source, pattern.replace("**/", "*")) for source in sources):
                yield from walker.visit(match, named=False) if os.path.isfile(match) else ()


def is_glob(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def _is_archive_of(archive: str, plain: str) -> bool:
    """Both are there while the file is being compressed, and after gzip --keep."""
    try:
        with open(archive, "rb") as packed, open(plain, "rb") as file:
            return file.read(_COMPARED_BYTES).startswith(open_content(packed).read(0, _COMPARED_BYTES))
    except OSError:
        return False  # whoever reads the files reports it


def _why_nothing(path: str) -> str:
    if os.path.isdir(path):
        return "no flow files in this folder (such as *.csv, *.log or *.json); name a file to read it whatever its name"
    if os.path.exists(path):
        return "flowminer writes this file, so it does not read it"
    return "no file matches" if is_glob(path) else "no such file or folder"


class _Walker:
    def __init__(self, exclude: Collection[Path], on_error: OnError) -> None:
        self._on_error = on_error
        self._excluded = {os.path.realpath(path) for path in exclude}
        self._excluded_stems = tuple(os.path.basename(path).partition(".")[0] for path in self._excluded)
        self._real_folder: Callable[[str], str] = cache(os.path.realpath)
        self._folders: set[str] = set()

    def visit(self, path: str, named: bool, real: str | None = None) -> Iterator[tuple[str, os.stat_result]]:
        if real is None:
            folder, name = os.path.split(path)
            is_plain_name = name not in ("", ".", "..") and not os.path.islink(path)
            real = os.path.join(self._real_folder(folder), name) if is_plain_name else os.path.realpath(path)
            if any(real.startswith(excluded + os.sep) for excluded in self._excluded):
                return
        if self._is_excluded(real):
            return
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                yield from self._visit_folder(path, real)
            elif named or stat.S_ISREG(status.st_mode):
                yield path, status
        except (FileNotFoundError, NotADirectoryError):
            pass  # gone since it was listed, not made yet, or a dangling link
        except OSError as error:
            self._on_error(path, error)

    def _visit_folder(self, path: str, real: str) -> Iterator[tuple[str, os.stat_result]]:
        if real in self._folders:  # links may form a loop
            return
        self._folders.add(real)
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
        prefix = os.path.join(real, "")
        for entry in entries:
            if not LEFT_ALONE.search(entry.name) and (is_flow_name(entry.name) or os.path.isdir(entry)):
                yield from self.visit(entry.path, False, None if entry.is_symlink() else prefix + entry.name)

    def _is_excluded(self, real: str) -> bool:
        """Rotated copies of an excluded file are excluded too: the feed is no less ours as feed.jsonl.1."""
        if not real.rpartition(os.sep)[2].startswith(self._excluded_stems):
            return False
        return real in self._excluded or (is_rotated(real) and series_of(real) in map(series_of, self._excluded))
