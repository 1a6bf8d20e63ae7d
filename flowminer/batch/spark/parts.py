"""Parts of files, and what an executor does to read one."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import BinaryIO, TypeAlias

import numpy as np

from flowminer.batch.datasets import selected
from flowminer.config import Config
from flowminer.engine.intake import Account, read_block, stamp_time
from flowminer.errors import InputError
from flowminer.files.content import Content, ContentError, open_content
from flowminer.files.lines import cut, text_format_of
from flowminer.files.names import stamp_of
from flowminer.files.paths import is_side_log
from flowminer.files.stored import read_blocks
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import MAX_EXAMPLES, Batch, Reject, finish
from flowminer.schema.flows import Flows
from flowminer.schema.values import no_values

Key: TypeAlias = tuple[str, int]  # of a part: its file's name and its start

HEAD_BYTES = 1 << 16
PARQUET_MAGIC = b"PAR1"
_TAIL_BYTES = 1 << 14


@dataclass(frozen=True)
class Part:
    name: str  # of the file, as the user knows it
    path: str  # absolute, or a URI
    size: int  # of the file when it was listed; what is appended later is not read
    modified: float
    block_bytes: int
    start: int = 0
    stop: int | None = None  # None for a file's last part
    head: bytes = b""  # the file's first lines, where other parts depend on them
    layout: Layout = field(default_factory=Layout)  # before its first line, as far as is known

    @property
    def key(self) -> Key:
        return self.name, self.start

    @property
    def length(self) -> int:
        return (self.stop or self.size) - self.start


@dataclass
class Receipt:
    """What reading one part came to."""

    layout: Layout  # after its last line
    earlier: list[Layout] = field(default_factory=list)  # with other columns, which messages may name
    lines: int = 0
    flows: int = 0
    kept: int = 0
    skipped: int = 0
    other_logs: int = 0
    warnings: tuple[str, ...] = ()
    aggregated: bool = False
    rejected: Counter[str] = field(default_factory=Counter)
    examples: list[Reject] = field(default_factory=list)
    error: str | None = None  # why the file cannot be read past these lines

    def take(self, batch: Batch, kept: int) -> None:
        examples = batch.examples[: MAX_EXAMPLES - len(self.examples)]
        self.examples += [replace(example, line=self.lines + example.line) for example in examples]
        if self.lines and self.layout.header != batch.layout.header:
            self.earlier.append(self.layout)
        self.layout = batch.layout
        self.lines += batch.lines
        self.flows += len(batch.flows)
        self.aggregated |= batch.aggregated
        self.kept += kept
        self.skipped += batch.skipped
        self.other_logs += batch.other_logs
        self.warnings = tuple(dict.fromkeys(self.warnings + batch.warnings))[:MAX_EXAMPLES]
        self.rejected.update(batch.rejected)

    def enter(self, account: Account, name: str, lines_before: int) -> None:
        for layout in self.earlier:
            account.note(layout)
        counted = Flows((), np.empty((0, self.flows), np.int32), no_values())  # the account needs only their number
        batch = Batch(counted, self.layout, self.lines, self.skipped, self.rejected, self.examples, self.other_logs)
        account.take(replace(batch, warnings=self.warnings, aggregated=self.aggregated), self.kept, name, lines_before)
        if self.error is not None:
            account.refused[name] = self.error


Receipts: TypeAlias = dict[Key, Receipt]


class _Clipped(Content):
    def __init__(self, file: BinaryIO, end: int) -> None:
        super().__init__(file)
        self._end = end

    def read(self, offset: int, size: int) -> bytes:
        return super().read(offset, max(0, min(size, self._end - offset)))


def with_head(part: Part) -> Part:
    with suppress(OSError, InputError), open(part.path, "rb") as file:
        return replace(part, head=next(read_blocks(file, part.name, min(HEAD_BYTES, part.block_bytes)), b""))
    return part


def divided(whole: Part, part_bytes: int) -> list[Part]:
    """A plain file's parts. They start where one machine's blocks do, so both see the same batches."""
    with suppress(OSError, ContentError), open(whole.path, "rb") as file:  # reading it whole reports the error
        if open_content(file).compressed or Content(file).read(0, len(PARQUET_MAGIC)) == PARQUET_MAGIC:
            return [whole]
        content = _Clipped(file, whole.size)
        layout = text_format_of(content)
        starts, offset = [0], layout.start
        tail = min(_TAIL_BYTES, whole.block_bytes)
        while offset + whole.block_bytes < whole.size:
            if offset - starts[-1] >= part_bytes:
                starts.append(offset)
            near_end = offset + whole.block_bytes - tail
            end = layout.find_end(content.read(near_end, tail), last=True)
            offset = near_end + end if end else cut(content, layout, offset, whole.block_bytes).end
        parts = [
            replace(whole, start=start, stop=stop) for start, stop in zip(starts, [*starts[1:], None], strict=True)
        ]
        return [with_head(parts[0]), *parts[1:]]
    return [whole]


@dataclass(frozen=True)
class Reading:
    """A part on an executor. Unless Spark has brought its content, the executor opens the file."""

    part: Part
    content: bytes | None = None  # the whole file, as stored
    lines: Iterable[bytes] | None = None

    def blocks(self) -> Iterator[bytes]:
        part = self.part
        if self.lines is not None:
            yield from self.lines
            return
        try:
            with self._open() as file:
                if open_content(file).compressed:
                    yield from read_blocks(file, part.name, part.block_bytes)
                    return
                content = _Clipped(file, part.stop or part.size)
                layout = text_format_of(content)
                offset = part.start or layout.start
                while (lines := cut(content, layout, offset, part.block_bytes)).data:
                    yield lines.data
                    offset = lines.end
        except ContentError as error:
            raise InputError(f"{part.name}: {error}") from None
        except OSError as error:
            hint = "; every executor must see it at this path" if isinstance(error, FileNotFoundError) else ""
            raise InputError(f"{part.name}: {error.strerror}{hint}") from None

    def flows(self, config: Config, options: ReadOptions, receipt: Receipt) -> Iterator[Flows]:
        """The selected flows of each batch. All else goes on the receipt."""
        name = self.part.name
        stamp = stamp_time(stamp_of(name), config)
        try:
            for batch in self._batches(options):
                flows = selected(batch, config, stamp)
                receipt.take(batch, len(flows))
                yield flows
        except InputError as error:
            receipt.error = f"{name}: {str(error).removeprefix(f'{name}: ')}"

    def _batches(self, options: ReadOptions) -> Iterator[Batch]:
        if self._is_parquet():
            from flowminer.formats.frames import read_parquet

            yield from read_parquet(self.part.path if self.content is None else self._open(), options)
            return
        layout = self.part.layout
        for block in self.blocks():
            batch = read_block(block, layout, options, self.part.modified, lambda: is_side_log(self.part.path))
            layout = batch.layout
            yield batch
        if self.part.stop is None:
            finish(layout)

    def _open(self) -> BinaryIO:
        return open(self.part.path, "rb") if self.content is None else io.BytesIO(self.content)

    def _is_parquet(self) -> bool:
        if self.lines is None and self.part.size >= 2 * len(PARQUET_MAGIC):
            with suppress(OSError), self._open() as file:
                return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC
        return False
