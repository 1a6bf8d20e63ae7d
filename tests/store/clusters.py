"""The input of clusters.npz, which holds the engine's record and arrays as release 0.1 left them at minute STOPPED.

Three clusters drop a file with no times each minute. Three switches see each flow of the first.
"""

import zlib
from datetime import UTC, datetime

START = 1_767_225_600
STOPPED = 24
SILENT = range(14, 27)  # the minutes in which the third cluster delivers nothing
FLOOD = range(22, 28)  # in the second
VICTIM = "10.9.9.9"
SWITCHES = {1: (1, 2, 3), 2: (4,), 3: (4,)}


def files(minute):
    """The name and the bytes of each."""
    stamp = f"{datetime.fromtimestamp(START + 60 * minute, UTC):%Y%m%d%H%M}"
    for cluster, switches in SWITCHES.items():
        if cluster == 3 and minute in SILENT:
            continue
        rows = ["srcIP,srcPort,dstIP,dstPort,rtt,erspanip"]
        for number in range(300 if cluster == 2 and minute in FLOOD else 100):
            dice = zlib.crc32(f"{minute} {cluster} {number}".encode())
            server = f"10.{cluster}.0.{1 + number % 2}" if number < 100 else VICTIM
            rows += [f"172.{dice % 40}.0.1,{40000 + number},{server},443,2.5,192.0.2.{each}" for each in switches]
        yield f"flowevent{stamp}_cluster{cluster}.csv", "".join(f"{row}\n" for row in rows).encode()
