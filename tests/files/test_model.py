"""Random writes, rotations and restarts, against a list of the rows written."""

import gzip
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import zstandard
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from flowminer.files import listing
from flowminer.files.stream import FileStat
from tests.files.following import HEADER, Follower, append, rows


class Rotations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.live = self.folder / "flows.csv"
        self.follower = Follower(self.folder)
        self.count = 0
        self.unwritten = b""  # the rest of a torn row
        self.split = False  # a truncation came between that row's halves
        self.got = b""
        self.commit()
        self.half_done = None  # finishes the copy or compression that is under way

    @initialize(headers=st.booleans())
    def begin(self, headers):
        self.header = HEADER if headers else b""
        self.live.write_bytes(HEADER)
        self.writer = self.live

    def rotated(self):
        return sorted(self.folder.glob("flows.csv.*"), key=lambda path: int(path.name.split(".")[2]))

    def shift(self):
        for path in reversed(self.rotated()):
            parts = path.name.split(".")
            parts[2] = str(int(parts[2]) + 1)
            path.rename(path.with_name(".".join(parts)))
        return self.folder / "flows.csv.1"

    def at_rest(self):
        return self.half_done is None and self.writer == self.live and not self.split

    def pause(self, seconds):
        """No time passes while a rotated file ends in a torn row, which would count as it is after 10 seconds."""
        return 0 if self.unwritten and (self.split or self.writer != self.live) else seconds

    @rule(count=st.sampled_from([0, 1, 2, 5, 20, 500]))
    def write(self, count):
        append(self.writer, self.unwritten + rows(self.count, self.count + count))
        self.count += count
        self.unwritten, self.split = b"", False

    @precondition(lambda self: not self.split)
    @rule(cut=st.integers(14, 38))
    def write_torn(self, cut):
        self.write(1)
        row = rows(self.count, self.count + 1)
        append(self.writer, row[:cut])
        self.count += 1
        self.unwritten = row[cut:]

    @precondition(at_rest)
    @rule()
    def rename(self):
        self.writer = self.live.rename(self.shift())
        self.live.touch()

    @precondition(lambda self: self.writer != self.live)
    @rule()
    def reopen(self):
        self.write(0)
        self.writer = self.live
        append(self.live, self.header)

    @precondition(at_rest)
    @rule(share=st.floats(0, 1))
    def begin_copytruncate(self, share):
        copy, data = self.shift(), self.live.read_bytes()
        copy.write_bytes(data[: int(len(data) * share)])

        def finish():
            append(copy, self.live.read_bytes()[copy.stat().st_size :])
            self.split = bool(self.unwritten)
            self.live.write_bytes(b"" if self.split else self.header)

        self.half_done = finish

    @precondition(lambda self: self.at_rest() and any(path.suffix[1:].isdigit() for path in self.rotated()))
    @rule(share=st.floats(0, 1), zstd=st.booleans())
    def begin_compression(self, share, zstd):
        plain = [path for path in self.rotated() if path.suffix[1:].isdigit()][-1]
        archive = plain.with_name(plain.name + (".zst" if zstd else ".gz"))
        data = (zstandard.compress if zstd else gzip.compress)(plain.read_bytes())
        archive.write_bytes(data[: int(len(data) * share)])

        def finish():
            append(archive, data[archive.stat().st_size :])
            plain.unlink()

        self.half_done = finish

    @precondition(lambda self: self.half_done)
    @rule()
    def finish(self):
        self.half_done()
        self.half_done = None

    @precondition(lambda self: self.at_rest() and self.rotated())
    @rule()
    def delete_oldest(self):
        self.got += self.follower.poll()
        self.commit()
        self.rotated()[-1].unlink()

    @rule(after=st.sampled_from([0, 0.1, 3]))
    def scan(self, after):
        self.follower.scan(self.pause(after))

    @rule(limit=st.sampled_from([1, 100, 5000, 1 << 20]))
    def read(self, limit):
        for series in self.follower.tailer.waiting():
            if chunk := self.follower.tailer.read(series, limit):
                self.got += chunk.data.replace(HEADER, b"")

    @rule()
    def catch_up(self):
        self.got += self.follower.poll(self.pause(1))

    @rule()
    def commit(self):
        self.committed = self.follower.save(), self.got

    @rule()
    def restart(self):
        self.follower.restart()

    @rule()
    def kill(self):
        saved, self.got = self.committed
        self.follower.restart(saved)

    def teardown(self):
        try:
            if hasattr(self, "writer"):
                if self.half_done:
                    self.finish()
                self.write(0)
                self.got += self.follower.poll() + self.follower.poll(5000)
                got, written = Counter(self.got.splitlines()), Counter(rows(0, self.count).splitlines())
                assert (got - written, written - got) == ({}, {})
                assert self.follower.tailer.unreadable == {}
                assert self.follower.tailer.unread_bytes == 0
        finally:
            self.follower.tailer.close()
            shutil.rmtree(self.folder)


class RotationsAmongManyFiles(Rotations):
    """The rounds of the listing are so long that a scan sees only what the watcher names."""

    def __init__(self):
        super().__init__()
        self.seen, self.follower.written = {}, self.written
        self.rounds = mock.patch.multiple(listing, CHECKS_PER_SECOND=0, LEAST_CHECKS=0)
        self.rounds.start()

    def written(self):
        before, self.seen = self.seen, {str(path): FileStat.of("", path.stat()) for path in self.folder.iterdir()}
        return sorted(path for path, _ in before.items() ^ self.seen.items())

    def teardown(self):
        try:
            super().teardown()
        finally:
            self.rounds.stop()


TestRotationsAmongManyFiles = RotationsAmongManyFiles.TestCase
TestRotationsAmongManyFiles.settings = settings(max_examples=40, stateful_step_count=50)
TestRotations = Rotations.TestCase
TestRotations.settings = settings(max_examples=200, stateful_step_count=50)
