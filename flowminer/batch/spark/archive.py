"""The files of a run as parts, each of which a task can read on its own."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from flowminer.batch import files
from flowminer.batch.datasets import Result, handed_on
from flowminer.batch.spark.folding import Folded, Gather, Merge, gathered
from flowminer.batch.spark.hadoop import Hadoop, Task
from flowminer.batch.spark.parts import Part, Reading, Receipt, Receipts, divided, with_head
from flowminer.batch.spark.session import Rdd, plain_failures, session_for
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError, UsageError
from flowminer.files.discovery import find_files
from flowminer.files.names import age_of, is_rotated, series_of
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import read_lines
from flowminer.schema.flows import Flows

PART_BYTES = 32 << 20
_TASK_BYTES = 256 << 20
_OPENING_BYTES = 1 << 18  # what opening a file costs, in bytes read
_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:/")
_FILE_URI = re.compile(r"^file:(?://(?:localhost)?)?(?=/)")


class Archive:
    def __init__(self, paths: Sequence[str], master: str | None) -> None:
        if files.STANDARD_INPUT in paths:
            raise UsageError("--spark cannot read standard input; give files that every executor can read")
        self._session = session_for(master)
        self.context = self._session.sparkContext
        with plain_failures():
            by_default = not self.context._jsc.hadoopConfiguration().get("fs.defaultFS").startswith("file:")
            remote = [path for path in paths if not _FILE_URI.match(path) and (by_default or _URI.match(path))]
            parts = self._local([_FILE_URI.sub("", path) for path in paths if path not in remote])
            self._hadoop = Hadoop(self._session, PART_BYTES) if remote else None
            if self._hadoop is not None:
                found = {file.name: file for path in remote for file in self._hadoop.find(path, files.BLOCK_BYTES)}
                parts += [part for file in found.values() for part in self._hadoop.divided(file)]
        self.parts = sorted(parts, key=lambda part: (series_of(part.name), age_of(part.name), part.start))
        self._settled = False

    def map(self, task: Task, parts: Sequence[Part] | None = None) -> Rdd:
        """What `task` makes of each of some groups of parts."""
        parts = self.parts if parts is None else parts
        rdds = []
        if local := [part for part in parts if os.path.isabs(part.path)]:
            groups = self.context.parallelize(local, self._tasks_for(local))
            rdds.append(groups.mapPartitions(lambda group: task(map(Reading, group))))
        if self._hadoop is not None:
            rdds += self._hadoop.map([part for part in parts if not os.path.isabs(part.path)], task, self._tasks_for)
        return rdds[0] if len(rdds) == 1 else self.context.union(rdds)

    def scan(
        self,
        config: Config,
        options: ReadOptions,
        work: Callable[[Part, Flows], Result],
        merge: Merge[Result],
        gather: Gather[Result] = gathered,
    ) -> tuple[Account, Result]:
        """One pass over all the flows.

        A part cannot wait for those before it, so it is read on the guess that they leave the layout as the file's
        head has it. The receipts show whether they did. If not, the guesses are mended and the pass is made again.
        """
        task = partial(_fold, config, options, work, merge)
        if not self._settled:
            self._guess(options)
        folded = gather(self.map(task), merge)
        if not self._settled:
            read, receipts, self._settled = self.parts, folded.receipts, True
            while mended := self._mend(receipts):
                for more in self.map(task, mended).map(lambda of_task: of_task.receipts).collect():
                    receipts |= more
            if self.parts != read:
                folded = gather(self.map(task), merge)
        account = Account()
        for name, parts in groupby(self.parts, key=lambda part: part.name):
            lines = 0
            for receipt in (folded.receipts[part.key] for part in parts if part.key in folded.receipts):
                receipt.enter(account, name, lines)
                lines += receipt.lines
        return account, folded.results[0] if folded.results else merge([])

    def _tasks_for(self, parts: Sequence[Part]) -> int:
        """As few as keep every core busy to the end, since a task costs as much as a million rows."""
        cores: int = self.context.defaultParallelism
        least = sum(part.length + _OPENING_BYTES for part in parts) // _TASK_BYTES + 1
        return min(len(parts), -(-least // cores) * cores)

    def _local(self, paths: Sequence[str]) -> list[Part]:
        whole = []
        for path in find_files(paths) if paths else ():
            if not path.is_file():
                raise UsageError(f"--spark cannot read {path}, which is no regular file")
            status = path.stat()
            whole.append(Part(str(path), str(path.absolute()), status.st_size, status.st_mtime, files.BLOCK_BYTES))
        oldest = {series_of(part.name): part.name for part in reversed(whole) if is_rotated(part.name)}
        whole = [with_head(part) if oldest.get(series_of(part.name)) == part.name else part for part in whole]
        parts = [part for part in whole if part.size <= PART_BYTES]
        large, divide = [part for part in whole if part.size > PART_BYTES], partial(divided, part_bytes=PART_BYTES)
        if sum(part.size for part in large) < 4 * _TASK_BYTES:  # a few hundred small reads cost less than a job
            return parts + [part for file in large for part in divide(file)]
        return parts + list(self.context.parallelize(large).flatMap(divide).collect())

    def _guess(self, options: ReadOptions) -> None:
        """Take it that each file ends as its head does."""
        parts = []
        forerunners: dict[str, Layout] = {}
        for name, (first, *others) in groupby(self.parts, key=lambda part: part.name):
            start = guess = forerunners.get(series_of(name), Layout()).inherited()
            if first.head:
                with suppress(InputError):
                    guess = read_lines(first.head, start, options, first.modified).layout
            parts += [replace(first, layout=start, head=b""), *(replace(part, layout=guess) for part in others)]
            forerunners[series_of(name)] = handed_on(forerunners.get(series_of(name), Layout()), name, guess)
        self.parts = parts

    def _mend(self, receipts: Receipts) -> list[Part]:
        """Start each part as the one before it ended, and return those for which that is news.

        The first of them is then right for certain, and as a rule so are all.
        """
        parts, mended = [], []
        forerunners: dict[str, Layout] = {}  # a file with no header takes that of the rotated file before it
        for name, of_file in groupby(self.parts, key=lambda part: part.name):
            layout = forerunners.get(series_of(name), Layout()).inherited()
            for part in of_file:
                receipt = receipts.get(part.key) or Receipt(part.layout)  # Spark brings nothing for a part of no lines
                parts.append(replace(part, layout=layout))
                if layout != part.layout and part.key in receipts:
                    mended.append(parts[-1])
                if layout == part.layout or (receipt.layout.known and receipt.layout != part.layout):
                    layout = receipt.layout
                if receipt.error is not None and not mended:
                    break
            forerunners[series_of(name)] = handed_on(forerunners.get(series_of(name), Layout()), name, layout)
        self.parts = parts
        return mended


def _fold(
    config: Config,
    options: ReadOptions,
    work: Callable[[Part, Flows], Result],
    merge: Merge[Result],
    readings: Iterator[Reading],
) -> Iterator[Folded[Result]]:
    receipts: Receipts = {}

    def results() -> Iterator[Result]:
        for reading in readings:
            receipt = receipts[reading.part.key] = Receipt(reading.part.layout)
            yield from (work(reading.part, flows) for flows in reading.flows(config, options, receipt))

    yield Folded.of(merge, results(), receipts)
