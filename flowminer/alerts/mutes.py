"""Which alerts are muted: by the config, or for a time by an operator."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from flowminer.alerts.model import Alert
from flowminer.config import KINDS, AlertKind, Config
from flowminer.config.settings import Mute
from flowminer.schema.times import moment, time_text

OF_INPUT = ("stale", "input")  # their patterns are not of flows, and windows may stand still while they fire


@dataclass(frozen=True)
class MuteRecord:
    """A mute as it is stored and shown."""

    id: str | None  # None for one of the config
    match: str | None
    alert: str | None
    kinds: tuple[AlertKind, ...]
    reason: str
    until: str | None

    @classmethod
    def of(cls, mute: Mute, until: int | None, timed: bool) -> MuteRecord:
        """The id depends on what is muted alone, so a request that is repeated replaces its mute."""
        match = mute.match.text if mute.match else None
        scope = repr((mute.match and mute.match.key, mute.alert, sorted(set(mute.kinds))))
        name = hashlib.sha256(scope.encode()).hexdigest()[:12] if timed else None
        return cls(name, match, mute.alert, mute.kinds, mute.reason, None if until is None else time_text(until))

    @property
    def what(self) -> str:
        kinds = None if set(self.kinds) == set(KINDS) else f"{', '.join(self.kinds)} alerts"
        return " of ".join(filter(None, (kinds, self.match, self.alert and f"the alert {self.alert}"))) or "all alerts"

    def as_mute(self) -> Mute:
        return Mute.model_validate({name: getattr(self, name) for name in ("match", "alert", "kinds", "reason")})


@dataclass(frozen=True)
class TimedMute:
    record: MuteRecord
    ends: int  # by the wall clock


def covers(mute: Mute, alert: Alert) -> bool:
    return (
        alert["kind"] in mute.kinds
        and mute.alert in (None, alert["id"])
        and (mute.match is None or (alert["kind"] not in OF_INPUT and mute.match.covers(alert["pattern"])))
    )


class Mutes:
    """The timed mutes, which hold until the ledger removes them, and then those of the config."""

    def __init__(self, timed: list[TimedMute], config: Config) -> None:
        self._zone = ZoneInfo(config.timezone)
        self._entries = [(each.record.as_mute(), each.record, None) for each in reversed(timed)] + [
            (mute, MuteRecord.of(mute, until, timed=False), until)
            for mute in config.mute
            for until in [config.moment(mute.until)]
        ]

    def __len__(self) -> int:
        return len(self._entries)

    def reason(self, alert: Alert, time: int) -> str | None:
        return next((mute.reason for mute, _ in self._in_force(time) if covers(mute, alert)), None)

    def records(self, time: int) -> list[MuteRecord]:
        return [record for _, record in self._in_force(time)]

    def _in_force(self, time: int) -> Iterator[tuple[Mute, MuteRecord]]:
        for mute, record, until in self._entries:
            if (until is None or time < until) and (
                not mute.schedule or mute.schedule.holds(moment(time).astimezone(self._zone))
            ):
                yield mute, record
