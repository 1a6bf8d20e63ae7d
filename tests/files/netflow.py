"""A router that exports NetFlow v5 to a collector on loopback."""

import socket
import struct
from itertools import groupby
from pathlib import Path

_UPTIME = 100_000  # milliseconds


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_bound(port):
    return f"0100007F:{port:04X}" in Path("/proc/net/udp").read_text()


def send(port, flows):
    """Each flow is its last second, its source, its destination and its bytes. At most 30 may share a second."""
    count = 0
    with socket.socket(type=socket.SOCK_DGRAM) as router:
        for second, group in groupby(flows, key=lambda flow: flow[0]):
            records = [_record(*flow[1:]) for flow in group]
            header = struct.pack("!HHIIIIBBH", 5, len(records), _UPTIME, second, 0, count, 0, 0, 0)
            router.sendto(header + b"".join(records), ("127.0.0.1", port))
            count += len(records)
    return count


def _record(source, destination, size):
    addresses = socket.inet_aton(source) + socket.inet_aton(destination) + bytes(4)
    interfaces, counts, times, ports = (1, 2), (size // 1500, size), (_UPTIME - 1000, _UPTIME), (40000, 443)
    return addresses + struct.pack("!2H4I2HxBB9x", *interfaces, *counts, *times, *ports, 2, socket.IPPROTO_TCP)
