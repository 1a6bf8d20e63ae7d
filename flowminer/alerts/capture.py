"""A filter of flows as a capture filter, in pcap-filter syntax."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from flowminer.schema.fields import CONNECTION, DST_IP, DST_PORT, EXPORTER, SRC_IP, SRC_PORT, Field, Type
from flowminer.schema.filters import ADDRESS_BITS, Filter, Term, parse_range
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
_ENDS = {SRC_IP: "src", SRC_PORT: "src", DST_IP: "dst", DST_PORT: "dst", EXPORTER: "src"}
_PORT_OFFSETS = {"src": 0, "dst": 2}
# libpcap cannot look into GRE, so the mirrored packet is tested by its offset from the outer IP header. That is 38
# bytes in ERSPAN type I, 50 in type II and 54 in type III, and 4 more if the mirrored frame has a VLAN tag. They
# ascend because a read past a packet's end rejects the packet.
_MIRRORED_AT = (38, 42, 50, 54, 58)


class _Item(NamedTuple):
    field: Field
    text: str  # as libpcap takes it


class _Clause(NamedTuple):
    """A packet has one of its items; or, negated, none."""

    items: list[_Item]
    negated: bool


@lru_cache(maxsize=1 << 10)  # an incident asks for it again on every slide
def tcpdump_filter(where: Filter) -> str:
    """Matches the flows' packets as they are, inside ERSPAN, and with a VLAN tag. Other terms leave it wider."""
    groups = [_for_group(terms) for terms in where.groups]
    plain = groups[0][0] if len(groups) == 1 else " or ".join(f"({tests})" for tests, _ in groups)
    mirrored = [f"({test})" for start in _MIRRORED_AT for _, tests in groups for test in tests.get(start, ())]
    in_gre = f" or (ip proto 47 and ({' or '.join(mirrored)}))" if mirrored else ""
    return f"({plain}){in_gre} or (vlan and ({plain}))"  # `vlan` shifts every test after it, so it comes last


def _for_group(terms: Sequence[Term]) -> tuple[str, dict[int, list[str]]]:
    """The test of a plain packet, and those of a mirrored one at each offset.

    The probe is where to capture, so it is no part of the filter unless nothing else is.
    """
    clauses = _clauses(terms, CONNECTION)
    families = [family for family in _FAMILIES.values() if all(_allows(clause, family) for clause in clauses)]
    certain = [clause.items[0] for clause in clauses if len(clause.items) == 1 and not clause.negated]
    protocol = next((text for field, text in certain if field.type is Type.PROTOCOL), None)
    plain_tests = partial(_plain_tests, protocol=protocol, families=families)
    if not (plain := _all(clauses, plain_tests)):
        return " and ".join(_all(_clauses(terms, [EXPORTER]), plain_tests)) or "ip or ip6", {}

    def mirrored(family: _Family, start: int) -> str:
        own = [each._replace(items=[item for item in each.items if _fits(item, family)]) for each in clauses]
        tests = _all(own, partial(_mirrored_tests, protocol=protocol, family=family, start=start))
        return " and ".join([f"ip[{start - 2}:2]={family.ethertype}", *tests])

    return " and ".join(plain), {start: [mirrored(family, start) for family in families] for start in _MIRRORED_AT}


def _clauses(terms: Sequence[Term], fields: Sequence[Field]) -> list[_Clause]:
    """Those of the terms that are about these fields, in the fields' order."""
    about = (term for term in terms if set(term.fields) <= set(fields))
    return [
        _Clause([_Item(field, _spelled(field, text)) for field in term.fields for text in term.texts], term.negated)
        for term in sorted(about, key=lambda term: fields.index(term.fields[0]))
    ]


def _all(clauses: Iterable[_Clause], tests_of: Callable[[_Item], list[str]]) -> list[str]:
    """A test for each clause, unless it has an item for which there is none."""
    found = []
    for items, negated in clauses:
        if (tests := list(map(tests_of, items))) and all(tests):
            either = [test for each in tests for test in each]
            joined = f"({' or '.join(either)})" if negated or len(either) > 1 else either[0]
            found.append("not " * negated + joined)
    return found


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


def _plain_tests(item: _Item, protocol: str | None, families: Sequence[_Family]) -> list[str]:
    field, text = item
    if field.type is Type.PROTOCOL:
        number = _protocol_number(text)
        return [_KEYWORDS[text]] if text in _KEYWORDS else [f"proto {number}"] * (number is not None)
    end = _ENDS[field]
    if field.type is Type.ADDRESS:
        return [f"ether {end} {text}" if _is_mac(text) else f"{end} {'net' if '/' in text else 'host'} {text}"]
    # Exporters write port 0 for what has none: fragments, ICMP and the like.
    keyword = "portrange" if "-" in text else "port"
    test = f"not {end} portrange 1-{_LAST_PORT}" if text == "0" else f"{end} {keyword} {text}"
    as_icmp = [f"{family.icmp}[0:2]={text}" for family in families if _is_icmp(item, protocol, family)]
    return [test] * (protocol in _WITH_PORTS) + as_icmp


def _mirrored_tests(item: _Item, protocol: str | None, family: _Family, start: int) -> list[str]:
    field, text = item
    if field.type is Type.PROTOCOL:
        number = _protocol_number(text)
        return [f"ip[{start + family.protocol}]={number}"] * (number is not None)
    if field.type is Type.ADDRESS:
        return _network_tests(text, start + family.addresses[_ENDS[field]])
    first, _, last = text.partition("-")
    offsets = [_PORT_OFFSETS[_ENDS[field]]] if text != "0" and protocol in _WITH_PORTS else []
    offsets += [0] if _is_icmp(item, protocol, family) else []
    words = [f"ip[{start + family.length + offset}:2]" for offset in offsets]
    return [f"({word}>={first} and {word}<={last})" if last else f"{word}={text}" for word in words]


def _network_tests(address: str, offset: int) -> list[str]:
    """One test, or none for the network that holds every address."""
    network, words = ip_network(address), []
    for byte in range(0, -(-network.prefixlen // 8), 4):
        word = int.from_bytes(network.network_address.packed[byte : byte + 4])
        spare = max(0, 8 * byte + 32 - network.prefixlen)
        words.append(f"ip[{offset + byte}:4]{f'>>{spare}' if spare else ''}={word >> spare:#x}")
    return [f"({' and '.join(words)})"] if len(words) > 1 else words


def _allows(clause: _Clause, family: _Family) -> bool:
    return clause.negated or any(_fits(item, family) for item in clause.items)


def _fits(item: _Item, family: _Family) -> bool:
    """Whether a packet of this version of IP may have the item."""
    if item.field.type is Type.ADDRESS:
        return not _is_mac(item.text) and _FAMILIES[ip_network(item.text).version] is family
    return item.text != "arp"


def _is_icmp(port: _Item, protocol: str | None, family: _Family) -> bool:
    """Whether the port may be an ICMP type and code, which NetFlow writes as the destination port."""
    if port.field != DST_PORT or not port.text.isdecimal():
        return False
    kind, code = divmod(int(port.text), 256)
    allowed = protocol is None or _KEYWORDS.get(protocol) == family.icmp
    return allowed and code <= family.icmp_codes.get(kind, -1)


def _is_mac(address: str) -> bool:
    return address.count(":") == 5 and len(address) == 17 and "::" not in address


def _protocol_number(name: str) -> int | None:
    numbers = np.arange(256).astype(WORD)
    (found,) = np.nonzero(protocols().get(numbers, numbers) == name.encode())
    return int(found[0]) if len(found) else None
