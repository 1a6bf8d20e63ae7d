"""The files that the PATHs stand for, kept up to date at a cost that does not grow with their number.

Each refresh looks at what is said to have been written, and goes on through three rounds: of all folders, of all files,
and of what changed last. A small tree is gone through whole each time, and a large one over many refreshes.
"""

from __future__ import annotations

import errno
import heapq
import os
import stat
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowminer.files.names import is_rotated, series_of
from flowminer.files.paths import Wanted, starts_of
from flowminer.files.stream import FileStat, Inode

CHECKS_PER_SECOND = 1000  # in each round; a check is one stat, about 5 microseconds on a local disk
LEAST_CHECKS = 100  # of a refresh that follows another at once
RECENT_ENTRIES = 500
_NAMES_PER_CHECK = 8  # listing so many names takes as long as one stat
_BELOW_LINK, _LINK = 1, 2  # the name with the lowest is preferred

_Listed = tuple[int, bool, bool]  # what a folder says of a name: its inode number, whether a link, whether a folder


@dataclass(slots=True, eq=False)
class Entry:
    """One name of a file or folder."""

    path: str
    wanted: Wanted
    source: str  # the PATH
    parent: Entry | None = None
    links: int = 0  # _LINK if the name is a link, _BELOW_LINK if a folder on the way to it is
    real: str = ""  # its path with no links; kept for folders only
    status: FileStat | None = None
    names: dict[str, _Listed] | None = None  # of a folder, wanted or not
    children: dict[str, Entry] | None = None
    checked: int = -1  # the last refresh to look at it
    is_dropped: bool = False


class _Round:
    """Entries that are looked at in turn, for as long as the credit lasts."""

    def __init__(self) -> None:
        self.entries: OrderedDict[Entry, None] = OrderedDict()
        self._credit = 0.0

    def turn(self, credit: float, lists: bool = False) -> Iterator[Entry]:
        self._credit = min(self._credit, 0) + credit
        for _ in range(len(self.entries)):
            if self._credit <= 0 or not self.entries:
                return
            entry = next(iter(self.entries))
            self.entries.move_to_end(entry)
            self._credit -= 1 + lists * len(entry.names or ()) / _NAMES_PER_CHECK
            yield entry


class Listing:
    """With `following`, it also has what rotation made of the files asked for, and refuses pipes."""

    def __init__(self, paths: Sequence[str], exclude: Collection[Path] = (), following: bool = False) -> None:
        self.paths = paths  # a change takes effect at the next refresh
        self.names: dict[Inode, list[Entry]] = {}  # of each file
        self.errors: dict[Entry, OSError] = {}
        self.found: Counter[str] = Counter()  # files, by the PATH that asks for them
        self._following = following
        self._excluded = {os.path.realpath(path) for path in exclude}
        self._excluded_stems = tuple(os.path.basename(path).partition(".")[0] for path in self._excluded)
        self._starts: dict[tuple[str, str, Wanted], Entry] = {}
        self._by_real: dict[str, list[Entry]] = {}  # the folders
        self._folders, self._files, self._recent = _Round(), _Round(), _Round()
        self._to_list: OrderedDict[Entry, None] = OrderedDict()
        self._devices: set[int] = set()
        self._changed: set[Inode] = set()
        self._refreshes, self._refreshed_at = 0, float("-inf")

    def refresh(self, now: float = 0.0, written: Iterable[str] = ()) -> None:
        """`written` are paths with no links, of files or folders that may have changed."""
        credit = max(LEAST_CHECKS, CHECKS_PER_SECOND * min(1.0, now - self._refreshed_at))
        self._refreshes, self._refreshed_at = self._refreshes + 1, now
        self._check_starts()
        for path in written:
            self._check_written(*os.path.split(path))
        for entry in self._folders.turn(credit, lists=True):
            self._check(entry)
            self._to_list[entry] = None
        self._list_folders()
        for entry in (*self._recent.turn(credit), *self._files.turn(credit)):
            self._check(entry)
        self._list_folders()
        if len(recent := self._recent.entries) > RECENT_ENTRIES:
            latest = heapq.nlargest(RECENT_ENTRIES, recent, key=lambda e: e.status.mtime_ns if e.status else 0)
            self._recent.entries = OrderedDict.fromkeys(latest)

    def recheck(self, inodes: Iterable[Inode]) -> None:
        """Brings these files up to date, if the last refresh passed them over."""
        for entry in [entry for inode in inodes for entry in self.names.get(inode, ())]:
            self._check(entry)
        self._list_folders()

    def take_changed(self) -> set[Inode]:
        """The files that have come, gone or changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def file_of(self, inode: Inode) -> FileStat | None:
        """Under its best name. It has several if there are links to it, or if PATHs overlap."""
        entries = self.names.get(inode)
        return min(entries, key=lambda entry: (not entry.wanted.is_asked, entry.links)).status if entries else None

    def is_asked(self, inode: Inode) -> bool:
        """Whether a PATH asks for the file, which is otherwise only rotated from one that it does."""
        return any(entry.wanted.is_asked for entry in self.names[inode])

    def numbered(self, number: int) -> list[Inode]:
        """The files with this inode number, on any device."""
        return [(device, number) for device in self._devices if (device, number) in self.names]

    def has_folder(self, path: str) -> bool:
        """Whether the folder of a PATH is there."""
        return any(entry.names is not None for entry in self._starts.values() if entry.source == path)

    def _check_starts(self) -> None:
        starts = [(path, *start) for path in self.paths for start in starts_of(path, self._following)]
        for start in self._starts.keys() - starts:
            self._drop(self._starts.pop(start))
        for start in starts:
            source, path, wanted = start
            self._check(self._starts.setdefault(start, Entry(path, wanted, source, links=_LINK * os.path.islink(path))))

    def _check_written(self, real_folder: str, name: str) -> None:
        for folder in list(self._by_real.get(real_folder, ())):
            if folder.children and name in folder.children:
                self._check(folder.children[name])
            elif name not in (folder.names or ()):
                self._to_list[folder] = None

    def _check(self, entry: Entry) -> None:
        if entry.is_dropped or entry.checked == self._refreshes:
            return
        entry.checked, before = self._refreshes, entry.status
        had_error = self.errors.pop(entry, None) is not None
        status, is_folder = self._stat(entry)
        if status == before and not had_error:
            return
        if before and status and (before.inode, entry.names is not None) == (status.inode, is_folder):
            entry.status = status
        else:
            self._forget(entry)
            self._add(entry, status, is_folder)
        self._recent.entries[entry] = None
        if is_folder:
            self._to_list[entry] = None
        elif entry.status:
            self._changed.add(entry.status.inode)
            for other in list(self.names[entry.status.inode]):  # its old name may be in a folder that is seldom listed
                self._check(other)
        if before and entry.parent and not (status and status.inode == before.inode and status.size >= before.size):
            self._to_list[entry.parent] = None  # rotation has left its rows under another name

    def _stat(self, entry: Entry) -> tuple[FileStat | None, bool]:
        try:
            status = os.stat(entry.path or os.curdir)
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder or stat.S_ISREG(status.st_mode):
                is_wanted = bool(entry.wanted.patterns) == is_folder or (entry.path == entry.source and not is_folder)
            elif (is_wanted := entry.path == entry.source) and self._following:
                raise OSError(errno.ESPIPE, "a pipe or device cannot be followed; mine and replay read it")
        except OSError as error:
            self._note(entry, error)
            return None, False
        return (FileStat.of(entry.path, status), is_folder) if is_wanted else (None, False)

    def _note(self, entry: Entry, error: OSError) -> None:
        # What is missing has gone since it was listed, is not made yet, or is a dangling link.
        if entry.wanted.is_whole and not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.errors[entry] = error
            self._recent.entries[entry] = None

    def _add(self, entry: Entry, status: FileStat | None, is_folder: bool) -> None:
        self._files.entries[entry] = None
        if status is None:
            return
        if entry.parent and entry.links != _LINK:
            real = f"{entry.parent.real.rstrip(os.sep)}{os.sep}{entry.path.rpartition(os.sep)[2]}"
        else:
            real = os.path.realpath(entry.path)
        if self._is_excluded(real):
            return
        entry.status = status
        if is_folder:
            entry.real, entry.names, entry.children = real, {}, {}
            self._by_real.setdefault(real, []).append(entry)
            self._folders.entries[entry] = self._files.entries.pop(entry)
        else:
            self.names.setdefault(status.inode, []).append(entry)
            self._devices.add(status.inode[0])
            self.found[entry.source] += entry.wanted.is_asked

    def _forget(self, entry: Entry) -> None:
        """What the name stood for."""
        if entry.children is not None:
            for child in entry.children.values():
                self._drop(child)
            _remove(self._by_real, entry.real, entry)
            del self._folders.entries[entry]
        elif entry.status:
            _remove(self.names, entry.status.inode, entry)
            self._changed.add(entry.status.inode)
            self.found[entry.source] -= entry.wanted.is_asked
        entry.status = entry.names = entry.children = None

    def _drop(self, entry: Entry) -> None:
        self._forget(entry)
        entry.is_dropped = True
        for held in (self._files.entries, self._recent.entries, self.errors):
            held.pop(entry, None)

    def _list_folders(self) -> None:
        while self._to_list:
            folder, _ = self._to_list.popitem(last=False)
            if folder.names is None or folder.children is None:  # it has gone since
                continue
            names = self._names_in(folder)
            if names == folder.names:
                continue
            changed = sorted({name for name, _ in names.items() ^ folder.names.items()})
            folder.names = names
            for name in filter(folder.children.__contains__, changed):
                self._drop(folder.children.pop(name))
            for name in filter(names.__contains__, changed):
                path, (_, is_link, is_folder) = os.path.join(folder.path, name), names[name]
                if wanted := folder.wanted.below(path, name, is_folder):
                    links = _LINK if is_link else _BELOW_LINK * bool(folder.parent and folder.links)
                    folder.children[name] = child = Entry(path, wanted, folder.source, folder, links)
                    self._check(child)

    def _names_in(self, folder: Entry) -> dict[str, _Listed]:
        alike = (e for e in self._by_real[folder.real] if (e.source, e.wanted) == (folder.source, folder.wanted))
        if folder.links == _LINK and next(alike) is not folder:  # links may form a loop
            return {}
        try:
            with os.scandir(folder.path or os.curdir) as entries:
                return {
                    e.name: (e.inode(), True, os.path.isdir(e)) if e.is_symlink() else (e.inode(), False, e.is_dir())
                    for e in entries
                }
        except OSError as error:
            self._note(folder, error)
            return {}

    def _is_excluded(self, real: str) -> bool:
        """Rotated copies of an excluded file are excluded too: the feed is no less ours as feed.jsonl.1."""
        if any(real.startswith(excluded + os.sep) for excluded in self._excluded):
            return True
        if not real.rpartition(os.sep)[2].startswith(self._excluded_stems):
            return False
        return real in self._excluded or (is_rotated(real) and series_of(real) in map(series_of, self._excluded))


def _remove(groups: dict[Any, list[Entry]], key: object, entry: Entry) -> None:
    groups[key].remove(entry)
    if not groups[key]:
        del groups[key]
