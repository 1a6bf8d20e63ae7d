"""What one receiver has been told and has still to be told. Each start gets its end."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile

from flowminer.config import SEVERITIES
from flowminer.delivery.notice import Notice

MAX_NOTICES = 2000
MAX_BATCH = 64
_RANK: dict[str, int] = {severity: rank for rank, severity in enumerate(SEVERITIES)}


@dataclass(frozen=True)
class OutboxRecord:
    firing: dict[str, Notice]  # sent or queued, by id
    queue: dict[int, Notice]


class Outbox:
    def __init__(self, record: OutboxRecord | None = None) -> None:
        self.firing = dict(record.firing) if record else {}
        self.queue = dict(sorted(record.queue.items())) if record else {}
        self._released = self._last = max(self.queue, default=0)

    def record(self) -> OutboxRecord:
        return OutboxRecord(dict(self.firing), dict(self.queue))

    def add(self, notice: Notice) -> None:
        if notice.ended is None:
            self.firing[notice.id] = notice
        else:
            self.firing.pop(notice.id, None)
        self._add(notice)

    def is_untold(self, alert_id: str, unreachable: bool) -> bool:
        """Whether the start of this firing alert is queued, and not about to be sent."""
        for number, notice in reversed(self.queue.items()):
            if notice.id == alert_id and not notice.update:
                return unreachable or number > self._released
        return False

    def is_outdated(self, number: int) -> bool:
        """Whether this is news of an alert whose end is due, and will tell the whole of it."""
        end = self._from(number)[-1]
        return end != number and end <= self._released and self.queue[end].missed

    def release(self) -> None:
        self._released = self._last

    def is_settled(self) -> bool:
        """Whether everything that was queued has been committed."""
        return self._released == self._last

    def due(self, most: int) -> dict[int, Notice]:
        return dict(islice(takewhile(lambda entry: entry[0] <= self._released, self.queue.items()), most))

    def remove(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.queue.pop(number, None)

    def withdraw(self, number: int) -> None:
        """Gives up on one notice. If it was a start, the rest of that alert goes too."""
        notice = self.queue[number]
        numbers = [number] if notice.update else self._from(number)
        if not notice.update and self.queue[numbers[-1]].ended is None:
            del self.firing[notice.id]
        self.remove(numbers)

    def postpone(self, alert_id: str) -> None:
        """Lets the other alerts go first, and keeps this one's notices in their order."""
        if self.is_settled():
            for number in [number for number, notice in self.queue.items() if notice.id == alert_id]:
                self._add(self.queue.pop(number))
            self.release()

    def drop_surplus(self) -> bool:
        """Over the bound, drops the least severe and then oldest alert that both fired and ended unsent.

        The other notices number at most those firing when the receiver was last reached, and those firing now.
        """
        if len(self.queue) <= MAX_NOTICES:
            return False
        starts: dict[str, int] = {}
        candidates = []
        for number, notice in islice(self.queue.items(), MAX_BATCH, None):  # the first may be on their way
            if notice.past or (notice.ended is None and not notice.update):
                starts[notice.id] = number
            if notice.ended is not None and notice.id in starts:
                candidates.append((_RANK[notice.labels["severity"]], starts.pop(notice.id)))
        if candidates:
            self.withdraw(min(candidates)[1])
        return bool(candidates)

    def _from(self, first: int) -> list[int]:
        """That notice and the later ones of its alert, as far as its end."""
        numbers = []
        for number, notice in self.queue.items():
            if number >= first and notice.id == self.queue[first].id:
                numbers.append(number)
                if notice.ended is not None:
                    break
        return numbers

    def _add(self, notice: Notice) -> None:
        self._last += 1
        self.queue[self._last] = notice
