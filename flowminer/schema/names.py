"""The operator's own names for addresses and networks."""

from collections.abc import Iterable, Mapping

from flowminer.schema.fields import KNOWN, SRC_IP, Type
from flowminer.schema.filters import parse_range

ADDRESS_FIELDS = tuple(field.name for field in KNOWN if field.type is Type.ADDRESS)


class Names:
    def __init__(self, names: Mapping[str, str]) -> None:
        ranges = ((parse_range(SRC_IP, address), name) for address, name in names.items())
        self._by_network = {
            (network.tag, network.first, network.last - network.first): name for network, name in ranges
        }
        self._sizes = sorted({size for _, _, size in self._by_network})

    def of(self, address: str) -> str | None:
        """The name of the smallest named network that holds an address or prefix."""
        if not self._sizes:
            return None
        value = parse_range(SRC_IP, address)
        holders = ((value.tag, value.first & ~size, size) for size in self._sizes if size >= value.last - value.first)
        return next((self._by_network[key] for key in holders if key in self._by_network), None)

    def within(self, items: Iterable[tuple[str, str]]) -> dict[str, str]:
        """The names for the addresses among some field and value pairs."""
        return {value: name for field, value in items if field in ADDRESS_FIELDS and (name := self.of(value))}
