"""Times as people type them: in full, or as `-20m`, `02:40` and `yesterday 14:00`."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from flowminer.config.values import duration
from flowminer.formats.options import ReadOptions
from flowminer.formats.times import parse_time
from flowminer.schema.times import DAY, SECOND, moment

_AGO = re.compile(r"(?:now\s*)?-\s*(\d.*[a-z])|(\d.*[a-z])\s+ago")
_OF_DAY = re.compile(r"(today|yesterday)?\s*(?:([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?)?")


def present(newest: int | None, wall: int) -> int:
    """What relative times count back from. A history that is days from the wall clock is a recording or a demo."""
    return wall if newest is None or abs(wall - newest) < DAY else newest


def is_relative(text: str) -> bool:
    plain = text.strip().lower()
    return plain == "now" or bool(plain and (_AGO.fullmatch(plain) or _OF_DAY.fullmatch(plain)))


def typed_time(text: str, options: ReadOptions, now: int, after: int | None = None, latest: int | None = None) -> int:
    """A time of day alone is the last one up to `latest` or `now`, or the first `after` the start of its period."""
    plain = text.strip().lower()
    if plain == "now":
        return now
    if ago := _AGO.fullmatch(plain):
        return now - duration(ago[1] or ago[2])
    if not plain or not (parts := _OF_DAY.fullmatch(plain)):
        return parse_time(text, options)
    zone, (day, hour, minute, second) = ZoneInfo(options.timezone), parts.groups()
    clock = time(int(hour or 0), int(minute or 0), int(second or 0))

    def on(reference: int, days_later: int) -> int:
        date = moment(reference).astimezone(zone).date() + timedelta(days_later)
        return int(datetime.combine(date, clock, zone).timestamp()) * SECOND

    if day:
        return on(now, -(day == "yesterday"))
    if after is not None:
        return on(after, on(after, 0) <= after)
    latest = now if latest is None else latest
    return on(latest, -(on(latest, 0) > latest))


def typed_period(since: str | None, until: str | None, options: ReadOptions, now: int) -> tuple[int | None, int | None]:
    """The ValueError says which of the two is wrong."""

    def read(key: str, text: str | None, after: int | None) -> int | None:
        try:
            return None if text is None else typed_time(text, options, now, after)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None

    start = read("since", since, None)
    return start, read("until", until, start)
