"""The names of protocols and services."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WORD = np.dtype("S16")

# IANA's keywords, then other spellings. The table is ours so that a pattern reads the same on every machine.
_PROTOCOLS = {
    0: "hopopt",
    1: "icmp icmpv4 icmp4",
    2: "igmp",
    4: "ipip ipv4 ipencap ip-in-ip",
    6: "tcp",
    8: "egp",
    9: "igp",
    17: "udp",
    33: "dccp",
    41: "ipv6",
    43: "ipv6-route",
    44: "ipv6-frag frag6",
    46: "rsvp",
    47: "gre",
    50: "esp ipsec-esp",
    51: "ah ipsec-ah",
    58: "ipv6-icmp icmp6 icmpv6 ipv6_icmp",
    59: "ipv6-nonxt",
    60: "ipv6-opts",
    88: "eigrp",
    89: "ospf ospfigp",
    97: "etherip",
    103: "pim",
    108: "ipcomp",
    112: "vrrp",
    115: "l2tp",
    124: "isis",
    132: "sctp",
    136: "udplite",
    137: "mpls-in-ip",
}
_COMMON_SERVICES = (
    "ftp-data 20,ftp 21,ssh 22,telnet 23,smtp 25,domain 53,dns 53,bootps 67,bootpc 68,http 80,www 80,pop3 110,ntp 123,"
    "netbios-ns 137,netbios-dgm 138,netbios-ssn 139,imap 143,snmp 161,bgp 179,ldap 389,https 443,microsoft-ds 445,"
    "syslog 514,imaps 993,pop3s 995,ssdp 1900,mdns 5353"
)


class Lookup:
    """A dictionary that answers for a whole array of words at once."""

    def __init__(self, entries: Mapping[str, object], kind: np.dtype[np.generic]) -> None:
        words = sorted(word for word in entries if word.isascii() and len(word) <= WORD.itemsize)
        self._words = np.array(words, WORD)
        self._answers = np.array([entries[word] for word in words], kind)

    def get(self, words: NDArray[np.bytes_], default: object) -> NDArray[np.generic]:
        rows = self._words.searchsorted(words) % len(self._words)
        return np.where(self._words[rows] == words, self._answers[rows], np.asarray(default))


@cache
def protocols() -> Lookup:
    """From a protocol's number, or any of its spellings, to its name."""
    spellings = {number: [*names.split(), str(number)] for number, names in _PROTOCOLS.items()}
    return Lookup({name: names[0] for names in spellings.values() for name in names}, WORD)


@cache
def services() -> Lookup:
    """From a service's name to its port. Exporters that print names take them from /etc/services."""
    lines = _COMMON_SERVICES.split(",")
    with suppress(OSError):
        lines += Path("/etc/services").read_text(errors="replace").lower().splitlines()
    ports: dict[str, int] = {}
    for line in lines:
        words = line.partition("#")[0].split()
        if len(words) >= 2 and (port := words.pop(1).partition("/")[0]).isdecimal():
            for name in words:
                ports.setdefault(name, int(port))
    return Lookup(ports, np.dtype(np.float64))
