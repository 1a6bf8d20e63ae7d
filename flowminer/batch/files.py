"""Stored inputs that can be read twice, the same both times, and parsed on several threads."""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import islice
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, TypeVar

from flowminer.engine.intake import read_block
from flowminer.errors import FlowminerError, InputError
from flowminer.files.discovery import find_files
from flowminer.files.names import series_of
from flowminer.files.paths import is_side_log
from flowminer.files.stored import read_blocks
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import Batch, finish, read_lines
from flowminer.threads import spread

Result = TypeVar("Result")

STANDARD_INPUT = "-"
BLOCK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 13  # read alone, so that the threads know the header
_PARQUET_MAGIC = b"PAR1"


@dataclass(eq=False)
class StoredFile:
    name: str
    size: int = 0  # as stored; 0 for a pipe
    modified: float = field(default_factory=time.time)
    position: int = 0  # how much of `size` the current pass has read
    layout: Layout = field(default_factory=Layout)  # after the lines that the current pass has read
    _lengths: list[int] | None = None  # of the first pass's blocks
    _spool: IO[bytes] | None = None

    @staticmethod
    def find(paths: Sequence[str]) -> list[StoredFile]:
        named = [path for path in paths if path != STANDARD_INPUT]
        found = [(str(path), path.stat()) for path in (find_files(named) if named else ())]
        files = [StoredFile(name, status.st_size, status.st_mtime) for name, status in found]
        return files + [StoredFile(STANDARD_INPUT)] * (STANDARD_INPUT in paths)

    @property
    def label(self) -> str:
        return "standard input" if self.name == STANDARD_INPUT else self.name

    @property
    def series(self) -> str:
        return series_of(self.name)

    def blocks(self) -> Iterator[bytes]:
        """A second pass gives what the first did, though the file has grown or was a pipe."""
        lengths = self._lengths
        if lengths is not None and self._spool is not None:
            self._spool.seek(0)
            yield from map(self._spool.read, lengths)
            return
        try:
            with nullcontext(sys.stdin.buffer) if self.name == STANDARD_INPUT else open(self.name, "rb") as file:
                seekable = os.path.isfile(self.name) and self.name != STANDARD_INPUT
                blocks = read_blocks(file, self.label, BLOCK_BYTES)
                for block in self._first_pass(blocks, seekable) if lengths is None else self._again(blocks, lengths):
                    self.position = file.tell() if seekable else self.position + len(block)
                    yield block
        except OSError as error:
            raise InputError(f"{self.label}: {error.strerror}") from None

    def parsed(
        self, options: ReadOptions, work: Callable[[Batch], Result], start: Layout | None = None, skip: int = 0
    ) -> Iterator[tuple[Batch, Result]]:
        """Each batch after the first `skip`, and `work` of it. InputError names the file."""
        self.layout = start or Layout()
        try:
            if self._is_parquet():
                from flowminer.formats.frames import read_parquet

                batches = islice(read_parquet(self.name, options), skip, None)
                for batch, result in spread(lambda batch: (batch, work(batch)), batches):
                    self.layout = batch.layout
                    yield batch, result
                self.position = self.size
            else:
                yield from self._parsed_lines(options, work, skip)
                finish(self.layout)
        except InputError as error:
            if str(error).startswith(f"{self.label}: "):
                raise
            raise InputError(f"{self.label}: {error}") from None

    def _parsed_lines(
        self, options: ReadOptions, work: Callable[[Batch], Result], skip: int
    ) -> Iterator[tuple[Batch, Result]]:
        def parse(task: tuple[bytes, Layout]) -> tuple[bytes, Layout, tuple[Batch, Result] | InputError]:
            try:
                batch = read_block(*task, options, self.modified, lambda: is_side_log(self.name))
                return *task, (batch, work(batch))
            except InputError as error:
                return *task, error

        def tasks() -> Iterator[tuple[bytes, Layout]]:
            # A block is parsed on the guess that those before it will not change the layout.
            guess, seen = self.layout, None
            for block in islice(self.blocks(), skip, None):
                if seen is not self.layout:
                    guess = seen = self.layout
                yield block, guess
                if not guess.known and len(block) > BLOCK_BYTES // 2:
                    head = block[: block.find(b"\n", _HEAD_BYTES) + 1]
                    with suppress(InputError):
                        guess = read_lines(head, guess, options, self.modified).layout

        for block, guess, outcome in spread(parse, tasks()):
            if guess != self.layout:
                outcome = parse((block, self.layout))[2]
            if isinstance(outcome, InputError):
                raise outcome
            self.layout = outcome[0].layout
            yield outcome

    def _is_parquet(self) -> bool:
        if self.size < 2 * len(_PARQUET_MAGIC):
            return False
        with suppress(OSError), open(self.name, "rb") as file:  # reading the lines reports any error
            return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
        return False

    def _first_pass(self, blocks: Iterator[bytes], seekable: bool) -> Iterator[bytes]:
        self._lengths = []
        if not seekable:
            self._spool = SpooledTemporaryFile(16 * BLOCK_BYTES)  # noqa: SIM115 (it lives until the second pass)
            weakref.finalize(self, self._spool.close)
        for block in blocks:
            self._lengths.append(len(block))
            if self._spool is not None:
                try:
                    self._spool.write(block)
                    self._spool.flush()
                except OSError as error:  # no fault of this input, so going on without it would not do
                    advice = "set TMPDIR to a folder with room"
                    raise FlowminerError(
                        f"cannot keep {self.label} in {gettempdir()}: {error.strerror}; {advice}"
                    ) from None
            yield block

    def _again(self, blocks: Iterator[bytes], lengths: list[int]) -> Iterator[bytes]:
        """Cut as they were the first time. A last line that had no end was given one, so it is given one again."""
        held = b""
        for length in lengths:
            while len(held) < length:
                if (block := next(blocks, None)) is None:
                    raise InputError(f"{self.label}: was cut short while it was being read")
                held += block
            yield held if len(held) == length else held[: length - 1] + b"\n"
            held = held[length:]
