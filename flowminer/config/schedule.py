"""Weekly schedules such as `Mon-Fri 22:00-06:00`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_TIME = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"


@dataclass(frozen=True)
class Schedule:
    days: frozenset[int]  # on which a period starts
    start: int  # minutes into the day
    minutes: int

    @staticmethod
    def parse(given: Any) -> Schedule:
        if not isinstance(given, str):
            raise ValueError("must be one schedule, such as 'Mon-Fri 22:00-06:00'")
        text = re.sub(r"\s*([-,])\s*", r"\1", given.strip().lower().replace("\N{EN DASH}", "-"))
        parts = re.fullmatch(rf"([a-z,-]+)?\s*(?:{_TIME}-{_TIME})?", text)
        if not text or parts is None:
            raise ValueError(f"{given!r} is not a schedule such as '02:00-04:00' or 'Mon-Fri 22:00-06:00'")
        start, end = (60 * int(parts[hour] or 0) + int(parts[hour + 1] or 0) for hour in (2, 4))
        days = frozenset(day for run in (parts[1] or "mon-sun").split(",") for day in _run_of_days(run))
        return Schedule(days, start, (end - start) % _DAY_MINUTES or _DAY_MINUTES)

    def holds(self, moment: datetime) -> bool:
        since_start = 60 * moment.hour + moment.minute - self.start
        began_on = (moment.weekday() + since_start // _DAY_MINUTES) % 7
        return began_on in self.days and since_start % _DAY_MINUTES < self.minutes


def _run_of_days(run: str) -> list[int]:
    first, _, last = run.partition("-")
    start = _day(first)
    return [(start + step) % 7 for step in range((_day(last or first) - start) % 7 + 1)]


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(f"{name!r} is not a day of the week")
