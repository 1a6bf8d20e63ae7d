import bz2
import errno
import gzip
import io
import itertools
import lzma
import tracemalloc

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from flowminer.errors import InputError
from flowminer.files.stored import MAX_LINE_BYTES, read_blocks
from tests.files.following import HEADER, rows

TEXT = HEADER + rows(0, 20000)
COMPRESSORS = {"gzip": gzip.compress, "zstd": zstandard.compress, "bzip2": bz2.compress, "xz": lzma.compress}


class Pipe(io.RawIOBase):
    def __init__(self, pieces):
        self.pieces, self.piece = iter(pieces), io.BytesIO()

    def readable(self):
        return True

    def readinto(self, buffer):
        if not (count := self.piece.readinto(buffer)):
            self.piece = io.BytesIO(next(self.pieces, b""))
        return count or self.piece.readinto(buffer)


def pipe(pieces):
    return io.BufferedReader(Pipe(pieces))


def read(file, size=8 << 20):
    blocks = list(read_blocks(file, "in.csv", size))
    assert all(type(block) is bytes and block.endswith(b"\n") for block in blocks)
    return b"".join(blocks)


@given(
    lines=st.lists(st.text("ab,é\u0a0a\u0100\u0d00😀", min_size=1), min_size=1),
    codec=st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
    end=st.sampled_from(["\n", "\r", "\r\n"]),
    last_end=st.booleans(),
    compress=st.sampled_from([bytes, gzip.compress, zstandard.compress]),
    seekable=st.booleans(),
    size=st.integers(1, 100),
)
def test_every_form_gives_the_same_lines(lines, codec, end, last_end, compress, seekable, size):
    data = ("\ufeff" + end.join(lines) + end * last_end).encode(codec)
    data = compress(data[:7]) + compress(data[7:])
    got = read(io.BytesIO(data) if seekable else pipe(data[at : at + 1] for at in range(len(data))), size)
    assert got.replace(b"\r\n", b"\n").decode() == "\n".join(lines) + "\n"


@pytest.mark.parametrize("form", ["plain", *COMPRESSORS])
def test_two_passes_give_the_same_blocks(form):
    file = io.BytesIO(COMPRESSORS.get(form, bytes)(TEXT))
    first = list(read_blocks(file, "in", 100_000))
    assert first == list(read_blocks(file, "in", 100_000))
    assert b"".join(first) == TEXT
    assert max(map(len, first)) <= 100_000


@pytest.mark.parametrize("data", [b"", gzip.compress(b""), zstandard.compress(b""), b"\xef\xbb\xbf", bytes(100)])
def test_nothing_gives_no_block(data):
    assert list(read_blocks(io.BytesIO(data), "in")) == []


@pytest.mark.parametrize("size", [1000, 8 << 20])
@pytest.mark.parametrize("length", [MAX_LINE_BYTES, MAX_LINE_BYTES + 1, MAX_LINE_BYTES + 2, 3 << 20])
def test_an_over_long_line_is_cut(size, length):
    kept = b"x" * min(length, MAX_LINE_BYTES + 1) + b"\n"
    data = b"a\n" + b"x" * length + b"\nb\n" + b"x" * length
    assert read(io.BytesIO(data), size) == b"a\n" + kept + b"b\n" + kept


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        (b"x" * 4096, "no line end"),
        (bytes(4096), "NUL"),
        (gzip.compress(b"a,b\n" * (1 << 20)), "inflates"),
        (zstandard.compress(b"\n" * (64 << 20)), "inflates"),
    ],
    ids=["line", "nuls", "gzip", "zstd"],
)
def test_endless_input_is_refused_in_bounded_memory(piece, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"^in: .*{message}"):
            for _ in read_blocks(pipe(itertools.repeat(piece)), "in"):
                pass
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", ["gzip", "zstd"])
@pytest.mark.parametrize("harm", ["cut short", "damaged"])
def test_a_bad_archive_yields_its_whole_lines_first(form, harm):
    data = COMPRESSORS[form](TEXT)
    got = b""
    with pytest.raises(InputError, match=f"^in: the archive is {harm}"):
        for block in read_blocks(
            io.BytesIO(data[: len(data) * 3 // 4] if harm == "cut short" else data + b"junk!"), "in"
        ):
            got += block
    assert TEXT.startswith(got)
    assert len(got) > len(TEXT) // 2


def test_a_failing_disk():
    def pieces():
        yield HEADER
        raise OSError(errno.EIO, "Input/output error")

    with pytest.raises(InputError, match=r"^in\.csv: Input/output error$"):
        read(pipe(pieces()))
