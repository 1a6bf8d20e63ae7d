"""A tailer with a clock and a record of what it read."""

import gzip
import os

from flowminer.files.tailer import Tailer
from tests.store.states import state, through_json

HEADER = b"srcIP,srcPort,dstIP,dstPort,rtt,erspanip\n"


def rows(start, stop):
    return b"".join(
        b"10.1.%d.%d,%d,10.2.0.1,443,12.5,192.0.2.17\n" % (n // 250 % 250, n % 250, n) for n in range(start, stop)
    )


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def compress(path):
    """As gzip does it: the archive takes the file's mtime, and then the file goes."""
    archive = path.with_name(path.name + ".gz")
    archive.write_bytes(gzip.compress(path.read_bytes()))
    os.utime(archive, ns=(0, path.stat().st_mtime_ns))
    path.unlink()
    return archive


def open_under(folder):
    links = (os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
    return [link for link in links if link.startswith(f"{folder}/")]


class Follower:
    def __init__(self, *paths, exclude=()):
        self.paths, self.exclude = [str(path) for path in paths], exclude
        self.tailer = Tailer(self.paths, exclude=exclude)
        self.now = 1000.0
        self.chunks = []
        self.written = list  # gives the paths that a watcher would name

    def scan(self, after=1):
        self.now += after
        self.tailer.scan(self.now, self.written())

    def drain(self, limit=8 << 20):
        """The rows that wait, without headers."""
        chunks = []
        while waiting := self.tailer.waiting():
            if chunk := self.tailer.read(waiting[0], limit):
                assert chunk.data.endswith(b"\n")
                chunks.append(chunk)
        self.chunks += chunks
        return b"".join(chunk.data for chunk in chunks).replace(HEADER, b"")

    def poll(self, after=1, limit=8 << 20):
        self.scan(after)
        return self.drain(limit)

    def save(self):
        return through_json(state(tailer=self.tailer.record())).tailer

    def restart(self, saved=None):
        saved = saved or self.save()
        self.tailer.close()
        self.tailer = Tailer(self.paths, saved, self.exclude)
