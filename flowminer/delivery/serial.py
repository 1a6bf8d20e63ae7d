"""A courier for a receiver that takes one notice at a time, in order."""

from abc import abstractmethod
from typing import ClassVar

from flowminer.delivery.answers import StatusError
from flowminer.delivery.courier import Courier
from flowminer.delivery.notice import Notice
from flowminer.delivery.worker import PartlySentError

_ATTEMPTS_BEFORE_POSTPONING = 3


class SerialCourier(Courier):
    merges_missed: ClassVar[bool] = False  # whether the end alone tells of an alert that is over before it is sent

    @abstractmethod
    def _tell(self, notice: Notice) -> None:
        """Raises SendError."""

    def send_test(self, notice: Notice) -> None:
        self._tell(notice)
        self._tell(notice.resolved("test", notice.started))

    def _is_due(self) -> bool:
        return bool(self._outbox.due(1))

    def _send(self) -> None:
        with self._guard:
            ((number, notice),) = self._outbox.due(1).items()
            if self.merges_missed and self._outbox.is_outdated(number):
                self._outbox.remove([number])
                return
        try:
            self._tell(notice)
        except PartlySentError as failure:
            self._count_refusal(failure, 1)  # each retry would repeat it to the recipients that have it
        except StatusError as failure:
            with self._guard:
                if failure.is_final:
                    self._outbox.withdraw(number)
                elif failure.status == 500 and self._failures_in_a_row >= _ATTEMPTS_BEFORE_POSTPONING:
                    self._outbox.postpone(notice.id)  # it may be this one alert that the receiver chokes on
            if not failure.is_final:
                raise
            self._count_refusal(failure, 1)
        else:
            self._count_delivery(1)
        with self._guard:
            self._outbox.remove([number])
