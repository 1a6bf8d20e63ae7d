"""A pattern as a capture filter, in pcap-filter syntax."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from flowminer.schema.fields import CONNECTION, EXPORTER, Field, Type
from flowminer.schema.filters import ADDRESS_BITS, parse_range
from flowminer.schema.registry import WORD, protocols
from flowminer.schema.values import form_of, value_text


class _Family(NamedTuple):
    """Where an IP header has its fields, in bytes."""

    ethertype: str
    protocol: int
    addresses: dict[str, int]
    length: int  # with no options or extension headers
    icmp: str
    icmp_codes: dict[int, int]  # the highest code of each common type


_FAMILIES = {
    4: _Family("0x800", 9, {"src": 12, "dst": 16}, 20, "icmp", {3: 15, 4: 0, 5: 3, 8: 0, 11: 1, 12: 2, 13: 0, 14: 0}),
    6: _Family(
        "0x86dd", 6, {"src": 8, "dst": 24}, 40, "icmp6", {1: 8, 2: 0, 3: 1, 4: 10} | dict.fromkeys(range(128, 138), 0)
    ),
}
_KEYWORDS = {"tcp": "tcp", "udp": "udp", "sctp": "sctp", "icmp": "icmp", "ipv6-icmp": "icmp6", "arp": "arp"}
_WITH_PORTS = (None, "tcp", "udp", "sctp")
_LAST_PORT = 65535
_PORT_OFFSETS = {"src": 0, "dst": 2}
# libpcap cannot look into GRE, so the mirrored packet is tested by its offset from the outer IP header. That is 38
# bytes in ERSPAN type I, 50 in type II and 54 in type III, and 4 more if the mirrored frame has a VLAN tag. They
# ascend because a read past a packet's end rejects the packet.
_MIRRORED_AT = (38, 42, 50, 54, 58)


def tcpdump_filter(pattern: Mapping[str, str]) -> str:
    """Matches the pattern's packets as they are, inside ERSPAN, and with a VLAN tag.

    The probe is where to capture, so it is no part of the filter unless nothing else is.
    """
    return _filter(tuple(pattern.items()))


@lru_cache(maxsize=1 << 10)
def _filter(items: tuple[tuple[str, str], ...]) -> str:
    """An incident asks for it again on every slide."""
    fields, pattern = (*CONNECTION, EXPORTER), dict(items)
    pattern = {field.name: _spelled(field, pattern[field.name]) for field in fields if field.name in pattern}
    mirrored: list[str] = []
    if plain := " and ".join(_plain_terms(pattern)):
        mirrored = [
            f"({' and '.join(_mirrored_terms(pattern, family, start))})"
            for start in _MIRRORED_AT
            for family in _families(pattern)
        ]
    else:
        plain = _address("src", pattern["erspanip"]) if "erspanip" in pattern else "ip or ip6"
    in_gre = f" or (ip proto 47 and ({' or '.join(mirrored)}))" if mirrored else ""
    return f"({plain}){in_gre} or (vlan and ({plain}))"  # `vlan` shifts every test after it, so it comes last


def _spelled(field: Field, text: str) -> str:
    """A watch has its values as they were typed, such as `https` or `10.1.2.3/8`, which libpcap may not take."""
    if field.type is Type.PROTOCOL:
        word = np.array([text.lower().encode(errors="replace")], WORD)
        return bytes(protocols().get(word, word)[0]).decode(errors="replace")
    values = parse_range(field, text)
    first = value_text((values.tag, *divmod(values.first, 1 << 64)), {})
    if values.first == values.last:
        return first
    if field.type is Type.PORT:
        return f"{first}-{min(values.last, _LAST_PORT)}"
    return f"{first}/{ADDRESS_BITS[form_of(values.tag)] - (values.last - values.first).bit_length()}"


def _plain_terms(pattern: Mapping[str, str]) -> Iterator[str]:
    for end, address in _by_end(pattern, "IP"):
        yield _address(end, address)
    for end, port in _by_end(pattern, "Port"):
        # Exporters write port 0 for what has none: fragments, ICMP and the like.
        keyword = "portrange" if "-" in port else "port"
        test = f"not {end} portrange 1-{_LAST_PORT}" if port == "0" else f"{end} {keyword} {port}"
        tests = [test] if pattern.get("proto") in _WITH_PORTS else []
        tests += [f"{family.icmp}[0:2]={port}" for family in _families(pattern) if _is_icmp(pattern, end, family)]
        if tests:
            yield _any(tests)
    if (name := pattern.get("proto", "")) in _KEYWORDS:
        yield _KEYWORDS[name]
    elif (number := _protocol_number(name)) is not None:
        yield f"proto {number}"


def _mirrored_terms(pattern: Mapping[str, str], family: _Family, start: int) -> Iterator[str]:
    yield f"ip[{start - 2}:2]={family.ethertype}"
    for end, address in _by_end(pattern, "IP"):
        network = ip_network(address)
        for byte in range(0, -(-network.prefixlen // 8), 4):
            word = int.from_bytes(network.network_address.packed[byte : byte + 4])
            spare = max(0, 8 * byte + 32 - network.prefixlen)
            yield f"ip[{start + family.addresses[end] + byte}:4]{f'>>{spare}' if spare else ''}={word >> spare:#x}"
    if (number := _protocol_number(pattern.get("proto", ""))) is not None:
        yield f"ip[{start + family.protocol}]={number}"
    for end, port in _by_end(pattern, "Port"):
        first, _, last = port.partition("-")
        offsets = [_PORT_OFFSETS[end]] if port != "0" and pattern.get("proto") in _WITH_PORTS else []
        offsets += [0] if _is_icmp(pattern, end, family) else []
        if words := [f"ip[{start + family.length + offset}:2]" for offset in offsets]:
            yield _any([f"{word}>={first} and {word}<={last}" if last else f"{word}={port}" for word in words])


def _families(pattern: Mapping[str, str]) -> list[_Family]:
    """The versions of IP that the pattern's packets may have. None, if they are not IP packets."""
    addresses = [address for _, address in _by_end(pattern, "IP")]
    if pattern.get("proto") == "arp" or any(map(_is_mac, addresses)):
        return []
    versions = {ip_network(address).version for address in addresses}
    return [family for version, family in _FAMILIES.items() if versions <= {version}]


def _is_icmp(pattern: Mapping[str, str], end: str, family: _Family) -> bool:
    """Whether the port may be an ICMP type and code, which NetFlow writes as the destination port."""
    if end != "dst" or not pattern["dstPort"].isdecimal():
        return False
    kind, code = divmod(int(pattern["dstPort"]), 256)
    allowed = "proto" not in pattern or _KEYWORDS.get(pattern["proto"]) == family.icmp
    return allowed and code <= family.icmp_codes.get(kind, -1)


def _by_end(pattern: Mapping[str, str], suffix: str) -> list[tuple[str, str]]:
    return [(end, pattern[end + suffix]) for end in ("src", "dst") if end + suffix in pattern]


def _any(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({' or '.join(tests)})"


def _is_mac(address: str) -> bool:
    return address.count(":") == 5 and len(address) == 17 and "::" not in address


def _address(end: str, address: str) -> str:
    if _is_mac(address):
        return f"ether {end} {address}"
    return f"{end} {'net' if '/' in address else 'host'} {address}"


def _protocol_number(name: str) -> int | None:
    numbers = np.arange(256).astype(WORD)
    (found,) = np.nonzero(protocols().get(numbers, numbers) == name.encode())
    return int(found[0]) if len(found) else None
