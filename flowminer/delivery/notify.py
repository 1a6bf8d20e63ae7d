"""Tells people of each start, rise and end, by chat, mail or syslog."""

from flowminer.delivery.message import message
from flowminer.delivery.notice import Notice
from flowminer.delivery.serial import SerialCourier


class NotifyCourier(SerialCourier):
    updates = ("escalated",)
    merges_missed = True

    def send_test(self, notice: Notice) -> None:
        self._tell(notice)

    def _tell(self, notice: Notice) -> None:
        endpoint = self._endpoint
        assert endpoint.service is not None
        words = message(notice, self._sender.link, endpoint.service.style)
        endpoint.service.send(words, endpoint.headers, endpoint.secrets)
