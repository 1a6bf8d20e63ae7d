"""What a file's path says: its series, its stamp and its place in the series."""

import os
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

AnyPath = str | os.PathLike[str]
Age = tuple[bool, tuple[int, ...], int, tuple[int, ...], str]

_EXTENSIONS = r"csv|tsv|txt|log|json|jsonl|ndjson|dat|flows|parquet"
_NO_EXTENSION = re.compile(r"nfcapd\.\d{12,14}(?:[-+]\d{4})?|log_(?:tcp|udp)_(?:no)?complete")  # nfcapd's and Tstat's
_COMPRESSION = re.compile(r"\.(?:gz|gzip|zst|zstd|bz2|xz)$", re.I)
_NAME = re.compile(rf"(.*)(\.(?:{_EXTENSIONS}))((?:[-._]\d[-\d._:TZ]*|\.old)?)", re.I | re.S)
# Not after a digit, or 10.0.0.1.csv would be a rotation of 10.0.0.csv.
_NUMBERED = re.compile(r"(?<=\D)\.\d{1,3}$")

_DATE = r"(?P<year>(?:19|20)\d\d)[-_.]?(?P<month>0[1-9]|1[0-2])[-_.]?(?P<day>0[1-9]|[12]\d|3[01])"
_TIME = r"(?P<hour>[01]\d|2[0-3])[-_.:h]?(?P<minute>[0-5]\d)(?:[-_.:m]?(?P<second>[0-5]\d)(?:[.,]?\d{3}){0,3})?"
_ZONE = r"(?P<zone>Z(?![a-z])|[-_ ]?UTC|\+[01]\d:?[0-5]\d|-[01]\d:[0-5]\d)"
# An hour alone must be joined to its date: the 01 of flows-20260101-01.csv may as well be a probe.
_HOUR = r"(?:T|(?<=\d{8}))(?P<lone_hour>[01]\d|2[0-3])"
_CALENDAR = re.compile(rf"(?<!\d){_DATE}(?:(?:[-_.T ]?{_TIME}|{_HOUR}){_ZONE}?)?(?!\d)")
_EPOCH = re.compile(r"(?<![0-9])(1\d{9})(?:\.\d{1,9}|(?:\d{3}){0,3})(?![0-9]|_vpcflowlogs)")
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d\d):(\d\d):(\d\d)(?:-\d\d:\d\d:\d\d)?(?![\d:])")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_AWS_HASH = re.compile(r"(?<=\dT\d{4}Z)_[0-9a-zA-Z]{8,}$")
_COUNTER = re.compile(
    r"(?P<word>(?<![a-z])(?:part|chunk|batch|segment))[-_]?\d+"
    r"|(?P<plain>(?:^|(?<![a-z])(?:flows?|flowevents?|events?|export|data|dump|capture|file|log))[-_.]?)\d{3,9}(?![^-_])"
    r"|(?P<source>(?:cluster|probe|node|host|router|sensor|site|switch|vlan|port)[-_]?\d+|(?:\d+\.){3}\d+)"
    r"|(?<![^-_.])0\d{2,}(?![^-_.])|(?<=[a-z])0\d{3,}$",
    re.I,
)
_DATED_FOLDERS = re.compile(
    r"(?<![^/])(?:year=)?(?:19|20)\d\d"
    r"(?:(?:[-/](?:month=|day=|hour=|minute=)?\d\d?){1,4}|/[0-3]\d\d(?:/\d\d)?)(?![^/])"  # or a day of the year
)
_NPROBE_MINUTE = re.compile(r"(?<![^/])(\d{4})/(\d\d)/(\d\d)/(\d\d)/(?=\d\d\.flows[^/]*$)")
_GAP = "\0"  # stands where a changing part was: no path holds one


class _Name(NamedTuple):
    series: str
    stamp: datetime | None
    age: Age


def series_of(path: AnyPath) -> str:
    """The path less its stamps, counters and rotation and compression suffixes."""
    return _parse(os.fspath(path)).series


def stamp_of(path: AnyPath) -> datetime | None:
    """The time in the name. A date alone is none, and nor is a rotation suffix, which dates no row."""
    return _parse(os.fspath(path)).stamp


def age_of(path: AnyPath) -> Age:
    """Sorts the files of a series, oldest first."""
    return _parse(os.fspath(path)).age


def is_flow_name(name: str) -> bool:
    name = uncompressed(name)
    return bool(_NAME.fullmatch(name) or _NO_EXTENSION.fullmatch(name))


def uncompressed(path: str) -> str:
    return _COMPRESSION.sub("", path)


def is_rotated(path: str) -> bool:
    """Whether the name is one that rotation gives, such as flows.csv.1 or flows.csv-20260101."""
    return bool(_split(os.path.basename(path))[2])


def unrotated(path: str) -> str:
    """The name before any rotation or compression."""
    folder, name = os.path.split(path)
    stem, extension, _ = _split(name)
    return os.path.join(folder, stem + extension)


def _split(name: str) -> tuple[str, str, str]:
    """The stem, the extension and the rotation suffix."""
    name = uncompressed(name)
    match = _NAME.fullmatch(name)
    stem, extension, rotation = match.groups() if match else (name, "", "")
    if not rotation and (number := _NUMBERED.search(stem)) and number[0][1:] == str(int(number[0][1:])):
        return stem[: number.start()], extension, number[0]
    return stem, extension, rotation


@lru_cache(maxsize=1024)
def _parse(path: str) -> _Name:
    folder, name = os.path.split(_NPROBE_MINUTE.sub(r"\1\2\3\4", path))
    stem, extension, rotation = _split(name)
    changing: list[str] = []

    def remove(match: re.Match[str]) -> str:
        changing.append(match[0])
        return _GAP

    def remove_counter(match: re.Match[str]) -> str:
        return match["source"] or (match["word"] or match["plain"] or "") + remove(match)

    bare_folder = _CALENDAR.sub(remove, _DATED_FOLDERS.sub(remove, folder))
    day = "-".join(f"{number:02}" for number in _numbers(" ".join(changing)))
    bare_stem = stem = _UUID.sub(_GAP, _AWS_HASH.sub(_GAP, stem))
    for pattern in (_CALENDAR, _EPOCH, _TIME_OF_DAY):
        bare_stem = pattern.sub(remove, bare_stem)
    bare_stem = _COUNTER.sub(remove_counter, bare_stem)
    folders = [_close_gaps(part) for part in bare_folder.split("/") if _close_gaps(part) or not part]
    series = os.path.join(
        "/".join(folders) or "/" * folder.startswith("/"), (_close_gaps(bare_stem) or "*") + extension
    )

    suffix = _numbers(rotation)
    if len(rotation) <= 5:  # a count of rotations, where more is older; a longer suffix is a date
        suffix = tuple(-number for number in suffix)
    age = (not changing, _numbers(" ".join(changing)), not rotation, suffix, path)
    return _Name(series, _stamp(stem, day), age)


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", text))


def _close_gaps(text: str) -> str:
    return re.sub(rf"^[-_. {_GAP}]*{_GAP}[-_. ]*|[-_. ]*{_GAP}", "", text)


def _stamp(stem: str, folder_day: str) -> datetime | None:
    if (time := _TIME_OF_DAY.search(stem)) and not _CALENDAR.search(stem):
        days = list(_CALENDAR.finditer(folder_day))
        stem = f"{days[-1][0]}T{':'.join(time.groups())}" if days else stem
    for match in _CALENDAR.finditer(stem):
        if hour := match["hour"] or match["lone_hour"]:
            zone = "Z" if "UTC" in (match["zone"] or "") else match["zone"] or ""
            clock = f"{hour}:{match['minute'] or '00'}:{match['second'] or '00'}{zone}"
            try:
                return datetime.fromisoformat(f"{match['year']}-{match['month']}-{match['day']}T{clock}")
            except ValueError:  # 31 February
                return None
    epoch = _EPOCH.search(stem)
    return datetime.fromtimestamp(int(epoch[1]), UTC) if epoch else None
