"""How often a series of files delivers, by the wall clock, and so how long a silence is unusual. Times are seconds."""

from __future__ import annotations

from dataclasses import dataclass, field

LEAST_TIMEOUT = 390.0  # well over five minutes, the commonest interval between dropped files
CADENCES_OF_OVERDUE, CADENCES_OF_TIMEOUT = 1.5, 2.5  # one delivery is missing, or two are
ESTABLISHED_AFTER = 50.0  # of deliveries; a file that was dropped once is not missed afterwards
MEMORY = 2 * 86_400.0
_OUTAGES = 3  # so many long silences are not yet a habit
_GAPS_KEPT = 16


@dataclass
class Cadence:
    first_read: float
    last_read: float
    gaps: list[tuple[float, float]] = field(default_factory=list)  # the longest recent silences, and when each ended
    periods: list[float] = field(default_factory=list)  # between the stamps of the last three files that came whole
    seconds: float = 0.0  # the longest silence that is usual

    def note(self, now: float, silence: float) -> None:
        if silence > 0:
            recent = [gap for gap in self.gaps if abs(now - gap[1]) < max(MEMORY, 2 * _OUTAGES * gap[0])]
            self.gaps = sorted([*recent, (silence, now)], reverse=True)[:_GAPS_KEPT]
        self.last_read = now
        self.seconds = self._usual_silence()

    def note_period(self, seconds: float) -> None:
        self.periods = [*self.periods[-1:], min(seconds, MEMORY / 2)]
        self.seconds = self._usual_silence()

    def _usual_silence(self) -> float:
        silences, period = [gap for gap, _ in self.gaps[: _OUTAGES + 1]], min(self.periods, default=0.0)
        if self.last_read - self.first_read - sum(silences[:_OUTAGES]) >= ESTABLISHED_AFTER:
            return max([period, *silences[_OUTAGES:]])
        # Its life so far is a few silences and little else: these are the first of its dropped files.
        return max(period, min((gap for gap in silences if gap >= ESTABLISHED_AFTER), default=0.0))

    @property
    def overdue_after(self) -> float:
        return CADENCES_OF_OVERDUE * self.seconds

    @property
    def timeout(self) -> float:
        """The silence after which it is stale."""
        return max(LEAST_TIMEOUT, CADENCES_OF_TIMEOUT * self.seconds)

    @property
    def established(self) -> bool:
        return self.last_read - self.first_read >= ESTABLISHED_AFTER
