"""What a PATH asks for: where its search starts, and which names it wants in each folder."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from flowminer.files.names import is_flow_name, series_of, uncompressed, unrotated

LEFT_ALONE = re.compile(
    r"^[.~#]|^_(?:temporary|tmp|success|spark_metadata|delta_log)\b|^(?:lost\+found|__pycache__|__macosx)$"
    r"|\.(?:tmp|temp|part|partial|filepart|crdownload|inprogress|swp)(?:\.[a-z][a-z0-9.]*)?$|~$"
    r"|^nfcapd\.current\b|\.truth\.json$|\.(?:md|md5|sha256)$"
    r"|^(?:readme|license|licence|notice|changelog|requirements|md5sums?|sha256sums?)(?:\.[a-z]+)?$",
    re.I,
)
_FLOW_LOG = re.compile(r"conn(?:[-._]\d.*)?\.log|eve(?:[-._]\d.*)?\.json")  # Zeek's and Suricata's
_EXPLAINING_FOLDERS = 100  # are searched for a file that shows why a folder yields none

Parts = tuple[str, ...]  # of a glob, between its slashes
_ALL_BELOW: Parts = ("**",)


class Wanted(NamedTuple):
    """What a PATH wants of one file or folder."""

    patterns: frozenset[Parts] = frozenset()  # that names below it are still to match
    is_asked: bool = True  # otherwise it is wanted only for what rotation made of a file that is
    rotated_from: str = ""  # the glob whose rotated files are wanted, if any are

    @property
    def is_whole(self) -> bool:
        """Whether all of it is asked for, as opposed to being searched for matches."""
        return self.is_asked and (not self.patterns or _ALL_BELOW in self.patterns)

    def below(self, path: str, name: str, is_folder: bool) -> "Wanted | None":
        """What is wanted of an entry of this folder."""
        patterns = _expanded(self.patterns)
        if is_folder:
            rest = frozenset(rest for parts in patterns if (rest := _rest(parts, name)))
            if not rest or not self.is_asked:
                return None
            return self if rest == self.patterns else self._replace(patterns=rest)
        last_parts = [parts[0] for parts in patterns if len(parts) == 1]
        if self.is_asked and not LEFT_ALONE.search(name) and any(_matches_file(name, part) for part in last_parts):
            return _FILE
        return _ROTATED_FILE if last_parts and _is_rotated_from(path, name, self.rotated_from) else None


_FILE, _ROTATED_FILE = Wanted(), Wanted(is_asked=False)


def is_glob(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def starts_of(path: str, with_rotated: bool) -> Iterator[tuple[str, Wanted]]:
    """The files and folders at which the search for a PATH starts."""
    if is_glob(path) and not os.path.lexists(path):
        parts = [*path.split(os.sep)[:-1], os.path.basename(path) or "**"]
        first = next(number for number, part in enumerate(parts) if is_glob(part))
        pattern = tuple(os.path.normpath(os.sep.join(parts[first:])).split(os.sep))
        yield os.sep.join([*parts[:first], ""]), Wanted(frozenset([pattern]), True, path if with_rotated else "")
        return
    yield path, Wanted(frozenset([_ALL_BELOW]))
    if with_rotated and not os.path.isdir(path):
        for name in dict.fromkeys([path, os.path.realpath(path)]):
            yield os.path.dirname(name), Wanted(frozenset([("*",)]), False, glob.escape(name))


def why_nothing(path: str) -> str:
    """For a PATH that yields no file."""
    if os.path.isdir(path):
        names = (name for _, _, names in islice(os.walk(path), _EXPLAINING_FOLDERS) for name in names)
        if other := next((name for name in names if not LEFT_ALONE.search(name) and not is_flow_name(name)), None):
            return (
                f"no flow files in this folder: names such as {other!r} do not end in .csv, .log, .json or the like. "
                "Name a file, or give a glob, to read it whatever its name"
            )
        return "no flow files in this folder: it is empty, or holds only hidden and unfinished files"
    if os.path.exists(path):
        return "flowminer writes this file, so it does not read it"
    start, _ = next(starts_of(path, with_rotated=False))
    if start == path:
        return "no such file or folder"
    return "no file matches" + f": there is no folder {start}" * (not os.path.isdir(start or os.curdir))


def is_side_log(path: str) -> bool:
    """Whether it is one of the other logs beside Zeek's conn.log or Suricata's eve.json, and so need hold no flows."""
    folder, name = os.path.split(unrotated(path))
    if not name.endswith(".log") or _FLOW_LOG.match(name):
        return False
    try:
        return _has_flow_log(folder or os.curdir, os.stat(folder or os.curdir).st_mtime_ns)
    except OSError:
        return False


@lru_cache(maxsize=64)
def _has_flow_log(folder: str, version: int) -> bool:
    return any(map(_FLOW_LOG.match, os.listdir(folder)))


@lru_cache(maxsize=64)
def _expanded(patterns: frozenset[Parts]) -> frozenset[Parts]:
    """`**` may also stand for no folder at all."""
    shorter = frozenset(parts[1:] for parts in patterns if parts[0] == "**" and parts[1:])
    return patterns | _expanded(shorter) if shorter else patterns


def _rest(parts: Parts, folder: str) -> Parts | None:
    """What is left of a pattern inside a folder. One that matches to the end is read whole."""
    if not _matches(folder, parts[0]):
        return None
    if len(parts) == 1:
        return None if LEFT_ALONE.search(folder) else _ALL_BELOW
    return parts if parts[0] == "**" else parts[1:]


def _matches(name: str, part: str) -> bool:
    return fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))


def _matches_file(name: str, part: str) -> bool:
    # A bare wildcard chooses no kind of file, so it finds what a folder would.
    return _matches(name, part) if part.strip("*") else is_flow_name(name)


def _is_rotated_from(path: str, name: str, pattern: str) -> bool:
    """As flows.csv.1 and flows-20260101.csv are from flows.csv."""
    last = pattern.rpartition(os.sep)[2]
    stem, extension = os.path.splitext(last)
    if not last or not (_matches(name, f"{last}[-._]*") or _matches(name, f"{stem}[-._]*{extension}*")):
        return False
    sources = (uncompressed(path), unrotated(path), series_of(path))
    return any(source != path and fnmatchcase(source, pattern.replace("**/", "*")) for source in sources)
