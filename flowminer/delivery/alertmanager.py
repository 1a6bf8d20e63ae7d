"""Posts to one Alertmanager instance, which forgets an alert that is not renewed."""

import time
from collections import deque
from collections.abc import Collection
from typing import Any

from flowminer.delivery.answers import StatusError
from flowminer.delivery.courier import Courier
from flowminer.delivery.endpoint import Endpoint
from flowminer.delivery.notice import Notice, Sender, timestamp
from flowminer.delivery.outbox import MAX_BATCH, MAX_NOTICES, OutboxRecord
from flowminer.delivery.worker import SendError

RESEND_SECONDS = 60.0
LEASE_SECONDS = 240.0
REPEAT_RESOLVED_SECONDS = 300.0
# Alertmanager tells nobody of an alert that ends before its group's next notification. That can be a whole
# `group_interval` away, which is 5 minutes by default.
BRIEF_SECONDS = 360.0


class AlertmanagerCourier(Courier):
    def __init__(self, endpoint: Endpoint, sender: Sender, record: OutboxRecord | None) -> None:
        super().__init__(endpoint, sender, record)
        self._resend_at = 0.0
        self._ended: deque[Notice] = deque(maxlen=MAX_NOTICES)

    def send_test(self, notice: Notice) -> None:
        self._endpoint.post([notice.wire(notice.started + BRIEF_SECONDS, self._sender.link)])

    def _is_due(self) -> bool:
        may_resend = self._may_renew() and bool(self._outbox.firing or self._ended)
        return bool(self._outbox.due(1)) or (may_resend and time.monotonic() >= self._resend_at)

    def _send(self) -> None:
        with self._guard:
            batch = self._outbox.due(MAX_BATCH)
            # An end that is in a later batch is not known here, so that alert gets an ordinary lease meanwhile.
            notices = list(batch.values()) or self._to_resend()
        try:
            self._post(notices)
        except SendError as failure:
            if not (isinstance(failure, StatusError) and failure.is_final):
                self._resend_at = 0.0  # it may come back with no memory
                raise
            self._count_refusal(failure, len(batch))
        else:
            self._count_delivery(len(batch))
        with self._guard:
            self._outbox.remove(batch)
        if not batch:
            self._resend_at = time.monotonic() + RESEND_SECONDS
        for notice in batch.values():
            self._remember(notice)

    def _remember(self, notice: Notice) -> None:
        for earlier in [earlier for earlier in self._ended if earlier.id == notice.id]:
            self._ended.remove(earlier)
        if notice.ended is not None and not notice.missed:
            self._ended.append(notice)

    def _to_resend(self) -> list[Notice]:
        while self._ended and time.time() - (self._ended[0].ended or 0) > REPEAT_RESOLVED_SECONDS:
            self._ended.popleft()
        return [*self._ended, *self._outbox.firing.values()] if self._may_renew() else []

    def _may_renew(self) -> bool:
        return self.is_current and self._outbox.is_settled()

    def _post(self, notices: Collection[Notice]) -> None:
        # Labels are the identity there, so only the last word on each set of them counts.
        last = {frozenset(notice.labels.items()): notice for notice in notices}
        if last:
            self._endpoint.post([self._wire(notice, time.time()) for notice in last.values()])

    def _wire(self, notice: Notice, now: float) -> dict[str, Any]:
        now = max(now, notice.started)
        if notice.ended is None:
            return notice.wire(now + LEASE_SECONDS, self._sender.link)
        if notice.missed:
            ended = notice.annotations.get("ended", timestamp(notice.ended))
            missed = f"It ended at {ended}, while its flows were unread or Alertmanager could not be reached."
            notes = notice.annotations | {"summary": notice.headline, "missed": missed}
            return notice.wire(now + BRIEF_SECONDS, self._sender.link) | {"annotations": notes}
        return notice.wire(notice.ended, self._sender.link)
