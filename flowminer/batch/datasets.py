"""Flows that can be gone over more than once, wherever they are."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from flowminer.batch.files import StoredFile
from flowminer.config import Config
from flowminer.engine.intake import Account, by_cause, select, stamp_time
from flowminer.errors import InputError, UsageError
from flowminer.files.names import is_rotated, stamp_of
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import Batch
from flowminer.schema.fields import Field
from flowminer.schema.flows import Flows
from flowminer.schema.times import time_text
from flowminer.threads import spread

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Progress: TypeAlias = Callable[[str, int, int], None]  # what is being done, and so many bytes of so many

KEPT_BYTES = 600 << 20  # input that takes less than this once parsed is not read twice
_MERGED_AT_ONCE = 32
CHANGED = "the input changed between its two passes"


class Dataset(Protocol):
    account: Account  # complete after the first fold

    def fold(self, work: Callable[[Flows], Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
        """`work` of every batch of the selected flows, merged in any grouping."""


class Merger(Generic[Result]):
    """Merges in a tree, so that few results are held at once and none is merged more than a few times."""

    def __init__(self, merge: Callable[[Sequence[Result]], Result]) -> None:
        self._merge = merge
        self._levels: list[list[Result]] = [[]]

    def add(self, result: Result) -> None:
        levels = self._levels
        levels[0].append(result)
        for height, level in enumerate(levels):
            if len(level) < _MERGED_AT_ONCE:
                break
            levels += [[]] if height + 1 == len(levels) else []
            levels[height + 1].append(self._merge(level))
            level.clear()

    def result(self) -> Result:
        return self._merge([result for level in reversed(self._levels) for result in level])


def merge_all(results: Iterable[Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
    merger = Merger(merge)
    for result in results:
        merger.add(result)
    return merger.result()


def selected(batch: Batch, config: Config, stamp: int | None) -> Flows:
    if config.period != (None, None) and len(batch.flows) and batch.flows.time is None and stamp is None:
        lack = "has no time column and no stamp in its name, so --since and --until cannot apply"
        raise InputError("\n".join([lack, *batch.warnings]))
    return select(batch.flows, config, stamp)


def report(account: Account, fields: Iterable[Field] = ()) -> None:
    """Say what was skipped, and fail if that was everything, or if one of `fields` is in no file."""
    if unknown := account.unknown(fields):
        raise UsageError("\n".join(unknown.values()))
    rejected = account.rejected.total()
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in account.rejected.most_common())
    skipped = [f"skipped {rejected:,} of {account.lines:,} lines: {reasons}", *account.examples] if rejected else []
    if account.other_logs:
        skipped.append(f"skipped {account.other_logs:,} records of other logs, which are no flows")
    if not account.flows and (skipped or account.refused):
        raise InputError(
            "\n".join([*by_cause(account.refused), *(["could read no flows"] if skipped else []), *skipped])
        )
    warnings = (f"{name}: {warning}" for warning, name in account.warnings.items())
    for message in [*by_cause(account.refused), *skipped, *warnings]:
        log.warning("%s", message)


def handed_on(before: Layout, name: str, layout: Layout) -> Layout:
    """What the next file of a series inherits, once this one has ended with `layout`."""
    if not layout.known:
        return before
    return layout if is_rotated(name) else before.after(layout)


class StoredFlows:
    """Files on this machine."""

    def __init__(
        self, files: Sequence[StoredFile], config: Config, options: ReadOptions, progress: Progress | None = None
    ) -> None:
        self.files, self.config, self.options, self._progress = files, config, options, progress
        self.account = Account()
        self._passes = 0
        self._kept: list[Flows] | None = None
        self._starts: dict[StoredFile, Layout] = {}
        self._totals: dict[StoredFile, tuple[int, int]] = {}  # flows read and left out, up to each file's end

    def fold(self, work: Callable[[Flows], Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
        return merge_all(self._pass(work) if self._kept is None else spread(work, self._kept), merge)

    def read(
        self,
        file: StoredFile,
        work: Callable[[Flows], Result],
        account: Account,
        after: tuple[int, Layout] | None = None,
    ) -> Iterator[tuple[Flows, Result]]:
        """One file's selected flows. A file that cannot be read, or not to its end, goes in the account.

        `after` is a number of batches to leave out, and the layout that an earlier pass had reached with them.
        """
        stamp, lines = stamp_time(stamp_of(file.name), self.config), 0
        skip, start = after or (0, self._starts.get(file))

        def prepare(batch: Batch) -> tuple[Flows, Result]:
            flows = selected(batch, self.config, stamp)
            return flows, work(flows)

        try:
            for batch, (flows, result) in file.parsed(self.options, prepare, start, skip):
                account.take(batch, len(flows), file.label, lines)
                lines += batch.lines
                yield flows, result
        except InputError as error:
            account.refused[file.name] = str(error)

    def in_order(self) -> Iterator[StoredFile]:
        """The files, each to be read before the next is asked for: one with no header takes its forerunner's."""
        layouts: dict[str, Layout] = {}
        for file in self.files:
            self._starts.setdefault(file, layouts.get(file.series, Layout()).inherited())
            yield file
            layouts[file.series] = handed_on(layouts.get(file.series, Layout()), file.name, file.layout)

    def tell(self, stage: str) -> None:
        if self._progress is not None:
            self._progress(stage, sum(file.position for file in self.files), sum(file.size for file in self.files))

    def rewind(self) -> None:
        for file in self.files:
            file.position = 0

    def _pass(self, work: Callable[[Flows], Result]) -> Iterator[Result]:
        kept: list[Flows] = []
        size = 0
        for flows, result in self.scan(work):
            size += flows.nbytes
            kept.append(flows)
            if size > KEPT_BYTES:
                kept.clear()
            yield result
        self._kept = kept if size <= KEPT_BYTES else None

    def scan(self, work: Callable[[Flows], Result]) -> Iterator[tuple[Flows, Result]]:
        """Each batch of the selected flows, in order, and `work` of it. Nothing is kept."""
        self._passes += 1
        self.rewind()
        account = self.account if self._passes == 1 else Account()
        for file in self.in_order():
            for outcome in self.read(file, work, account):
                self.tell("Counting" if self._passes == 1 else "Mining")
                yield outcome
            # A later pass may be left early, so it must fail at the first file that differs.
            so_far = account.flows, account.ignored
            if self._totals.setdefault(file, so_far) != so_far:
                raise InputError("\n".join([*account.refused.values(), CHANGED]))
        if self._passes == 1:
            report(account, self.options.fields)
            if account.ignored == account.flows > 0 and (period := self.config.period) != (None, None):
                ends = zip(("from", "before"), period, strict=True)
                log.warning("no flow was chosen %s", " and ".join(f"{word} {time_text(at)}" for word, at in ends if at))


class FrameFlows:
    """A polars or pandas frame."""

    def __init__(self, frame: Any, config: Config, options: ReadOptions) -> None:
        from flowminer.formats.frames import read_frame

        self.account = Account()
        self._parts = []
        for batch in read_frame(frame, options):
            self._parts.append(selected(batch, config, None))
            self.account.take(batch, len(self._parts[-1]), "row", self.account.lines)
        report(self.account, options.fields)

    def fold(self, work: Callable[[Flows], Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
        return merge_all(spread(work, self._parts), merge)
