"""What an operator asks of the daemon: to acknowledge an alert, to mute for a time, and to end such a mute."""

from __future__ import annotations

import logging
from dataclasses import asdict
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from flowminer.alerts.ledger import Ledger
from flowminer.alerts.model import Acknowledgement, Alert
from flowminer.alerts.mutes import MuteRecord, TimedMute, covers
from flowminer.alerts.wording import duration
from flowminer.config import KINDS, values
from flowminer.config.outputs import Kinds
from flowminer.config.settings import Mute
from flowminer.errors import FlowminerError, UsageError
from flowminer.schema.times import SECOND, time_text

log = logging.getLogger(__name__)

MOST_CHARACTERS = 1000  # of a note or a filter; a note is repeated in feed lines and sent to chats
MOST_MUTES = 100  # each is tested against every firing alert at each slide


class NotFound(FlowminerError):
    """The alert or the mute that a request names is not there."""


def _short(given: Any) -> Any:
    if len(str(given)) > MOST_CHARACTERS:
        raise ValueError(f"is over the limit of {MOST_CHARACTERS:,} characters")
    return given


Note = Annotated[str, BeforeValidator(_short)]
Id = Annotated[str, Field(min_length=1), BeforeValidator(_short)]


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def apply(self, ledger: Ledger, now: int) -> dict[str, Any]:
        """Returns the answer, or raises FlowminerError and changes nothing. `now` is by the wall clock."""
        raise NotImplementedError


def _firing(ledger: Ledger, start: str) -> Alert:
    """The firing alert whose id begins so."""
    found = [alert for alert in ledger.firing.values() if alert["id"].startswith(start)]
    if len(found) > 1:
        raise UsageError(f"the ids of {len(found)} firing alerts begin with {start}; give more of it")
    if found:
        return found[0]
    if ended := next((line for line in ledger.state.history if line["id"].startswith(start)), None):
        raise NotFound(f"the alert {ended['id']} is not firing any more: it ended at {ended['time']}")
    raise NotFound(f"no firing alert has the id {start!r}")


class Acknowledge(Action):
    id: Id
    note: Note = ""

    def apply(self, ledger: Ledger, now: int) -> dict[str, Any]:
        alert_id = _firing(ledger, self.id)["id"]
        ledger.acknowledge(alert_id, Acknowledgement(time=time_text(now // SECOND * SECOND), note=self.note))
        log.info("%s was acknowledged: %r", alert_id, self.note)
        return {"alert": ledger.firing[alert_id]}


class StartMute(Action):
    match: Annotated[values.Match, BeforeValidator(_short)] | None = None
    alert: Id | None = None
    kinds: Annotated[Kinds, Field(min_length=1)] = KINDS
    length: values.Milliseconds = Field(alias="for")
    note: Note = ""

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if not (self.match or self.alert or "kinds" in self.model_fields_set):
            raise ValueError("say what to mute, with match, alert or kinds")
        return self

    def apply(self, ledger: Ledger, now: int) -> dict[str, Any]:
        for field in self.match.fields if self.match else ():
            if field not in ledger.config.schema_fields:
                raise UsageError(f"no alert has the field {field.name!r}: check its spelling, or add it to `fields`")
        ends = -(-(now + self.length) // SECOND) * SECOND  # the ledger is told the time in whole seconds
        mute = Mute.model_construct(
            match=self.match,
            alert=_firing(ledger, self.alert)["id"] if self.alert else None,
            kinds=tuple(dict.fromkeys(self.kinds)),
            reason=self.note.strip() or f"for {duration(self.length / SECOND)}",
        )
        record = MuteRecord.of(mute, ends, timed=True)
        others = [each for each in ledger.state.mutes if each.record.id != record.id]
        if len(others) >= MOST_MUTES:
            raise UsageError(f"{MOST_MUTES} mutes are in force, which is the limit; end one, or use a wider filter")
        ledger.set_mutes([*others, TimedMute(record, ends)])
        log.info("The mute %s of %r holds until %s: %r", record.id, record.what, record.until, self.note)
        return {"mute": asdict(record), "alerts": [each for each in ledger.firing.values() if covers(mute, each)]}


class EndMute(Action):
    id: str

    def apply(self, ledger: Ledger, now: int) -> dict[str, Any]:
        ended = next((each for each in ledger.state.mutes if each.record.id == self.id), None)
        if ended is None:
            raise NotFound(f"no mute has the id {self.id!r}; it may have ended")
        ledger.set_mutes([each for each in ledger.state.mutes if each is not ended])
        log.info("The mute %s of %r was ended.", self.id, ended.record.what)
        mute = ended.record.as_mute()
        return {"mute": asdict(ended.record), "alerts": [each for each in ledger.firing.values() if covers(mute, each)]}
