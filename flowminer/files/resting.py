"""The streams that a scan need not look at until something happens to a file that may concern them."""

from collections.abc import Hashable, Iterable

from flowminer.files.identity import keys_of
from flowminer.files.stream import Stream, StreamRecord


class Resting:
    """A stream must not change while it is here."""

    def __init__(self) -> None:
        self.records: dict[int, StreamRecord] = {}
        self.unread_bytes = 0
        self._unread: dict[int, int] = {}
        self._by_key: dict[Hashable, list[Stream]] = {}

    def add(self, stream: Stream, unread_bytes: int) -> None:
        self.records[stream.id] = stream.record()
        if unread_bytes:
            self._unread[stream.id] = unread_bytes
            self.unread_bytes += unread_bytes
        for key in keys_of(stream):
            self._by_key.setdefault(key, []).append(stream)

    def discard(self, stream: Stream) -> None:
        if self.records.pop(stream.id, None) is None:
            return
        self.unread_bytes -= self._unread.pop(stream.id, 0)
        for key in keys_of(stream):
            self._by_key[key].remove(stream)
            if not self._by_key[key]:
                del self._by_key[key]

    def under(self, keys: Iterable[Hashable]) -> list[Stream]:
        return [stream for key in keys for stream in self._by_key.get(key, ())]
