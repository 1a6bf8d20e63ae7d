"""Holds alerts back while old input is being read, so that one which is long over does not page as firing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from flowminer.alerts.model import Alert
from flowminer.delivery.notice import seconds_of

# Exporters write files of up to 5 minutes, and an end takes 3 more to be sure of. What is older was held up.
LATE_SECONDS = 600.0
LONGEST_HOLD_SECONDS = 30.0  # except after a start: a daemon that cannot keep up must page all the same
_MOST_HELD = 500  # lines; each commit writes them all
_OF_NOW = ("stale", "input")  # these are about the wall clock's present, whatever is being read


@dataclass(frozen=True)
class Progress:
    """How far the daemon has come in its input."""

    resuming: bool = False  # it has not yet judged all that it found at its start
    unread: bool = False
    reached: str | None = None  # the end of the last window


class Past(NamedTuple):
    """The last firing line and the resolved line of an alert that was over before anyone could be told."""

    firing: Alert
    resolved: Alert


class CatchUp:
    def __init__(self, held: Iterable[Alert]) -> None:
        self.held = list(held)
        self._held_since: float | None = None
        self._after_downtime = bool(self.held)

    @property
    def held_ids(self) -> set[str]:
        return {line["id"] for line in self.held}

    def due(self, lines: Iterable[Alert], now: float, progress: Progress) -> list[Alert | Past]:
        """Takes the new lines, and returns what the receivers should now be told, in order."""
        due: list[Alert | Past] = []
        held_ids = self.held_ids
        for line in lines:
            may_be_over = progress.resuming or now - seconds_of(line["time"]) > LATE_SECONDS
            if line["id"] in held_ids or (line["status"] == "firing" and may_be_over and line["kind"] not in _OF_NOW):
                held_ids.add(line["id"])
                self.held.append(line)
            else:
                due.append(line)
        if self.held:
            self._held_since = now if self._held_since is None else self._held_since
            self._after_downtime |= progress.resuming
            more_to_read = progress.unread and abs(now - self._held_since) < LONGEST_HOLD_SECONDS
            if len(self.held) > _MOST_HELD or not (progress.resuming or more_to_read):
                due += self._paired(progress.reached)
                self.held, self._held_since, self._after_downtime = [], None, False
        return due

    def _paired(self, reached: str | None) -> list[Alert | Past]:
        due: dict[int, Alert | Past] = dict(enumerate(self.held))
        starts: dict[str, list[int]] = {}
        for place, line in enumerate(self.held):
            if line["status"] == "firing":
                starts.setdefault(line["id"], []).append(place)
            elif (places := starts.pop(line["id"], None)) and self._is_long_over(line, reached):
                due[place] = Past(self.held[places[-1]], line)
                for start in places:
                    del due[start]
        # What still fires after downtime is told as it is now, not step by step.
        outdated = {place for places in starts.values() for place in places[:-1] if self._after_downtime}
        return [entry for place, entry in due.items() if place not in outdated]

    def _is_long_over(self, resolved: Alert, reached: str | None) -> bool:
        # By the flows' own clock, which may be off from the wall clock.
        age = seconds_of(reached or resolved["time"]) - seconds_of(resolved.get("ended", resolved["time"]))
        return self._after_downtime or age > LATE_SECONDS
