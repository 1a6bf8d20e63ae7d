"""How far each followed file has been parsed, and what is wrong with it, if anything.

A fault belongs to the file's state, so it ends when the file is mended, goes, or is read again under other settings.
"""

from __future__ import annotations

import logging
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version

from flowminer.engine.intake import Account, read_block, unread_batch
from flowminer.engine.remedies import remedy
from flowminer.errors import InputError
from flowminer.files.chunk import Chunk
from flowminer.files.stream import START, Mark
from flowminer.formats.documents import left_unfinished
from flowminer.formats.headers import decode, printable
from flowminer.formats.layout import Header, Layout, Learned
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import Batch, cut_short, finish

log = logging.getLogger(__name__)

_RECENT_LINES = 1000  # a long file is at fault once its rejects lead by so many, and mended once its flows do
_SHOWN_CHARACTERS = 160
CUT_SHORT_SECONDS = 60.0  # until it has been still for so long, a JSON document is taken to be in the writing
_RELEASE = version("flowminer")


@dataclass(frozen=True)
class Unused:
    """The lines at a file's end that gave no flow. Reading them again can double none."""

    start: Mark
    lines: int  # before them, as are the next two
    rejected: int
    layout: Learned
    settings: int  # the checksum of those under which they were read


@dataclass(frozen=True)
class FileState:
    layout: Learned
    modified: float  # when first read
    path: str
    lines: int = 0
    refused: bool = False  # it has a fault
    fault: str = ""
    rejected: int = 0
    lead: int = 0  # of rejected lines over flows, lately
    unused: Unused | None = None
    header: int | None = None  # the number under which its layout's header is kept, since most files share one


@dataclass(frozen=True)
class _Stopped:
    """A file that has stopped growing before all of it could be read."""

    path: str
    rest: bytes  # its last line, which has no end
    fault: str  # empty unless that is inside a JSON document's record


class FollowedFiles:
    def __init__(
        self,
        files: dict[int, FileState],
        headers: dict[int, Header],
        series_layouts: dict[str, Learned],
        account: Account,
    ) -> None:
        self._files, self._headers, self._series_layouts = files, headers, series_layouts
        self._header_numbers = {header: number for number, header in headers.items()}
        self._faulty: dict[int, str | None] = {}  # with the path, while the file is there
        self._in_record = {number for number, file in files.items() if file.layout.unfinished}
        self._stopped: dict[int, _Stopped] = {}
        self._options, self._settings = ReadOptions(), 0
        for number, file in files.items():
            if file.refused and not file.fault:  # stored by a release that kept the message elsewhere
                unused = None if file.layout.header else Unused(START, 0, 0, Learned(), 0)
                files[number] = replace(file, fault=account.refused.get(file.path, "refused"), unused=unused)
            if file.refused:
                self._faulty[number] = None
        account.refused.clear()

    @property
    def faults(self) -> dict[str, str]:
        """By path."""
        cut = {file.path: file.fault for file in self._stopped.values() if file.fault}
        return cut | {path: self._files[number].fault for number, path in self._faulty.items() if path}

    def configure(self, options: ReadOptions) -> None:
        self._options, self._settings = options, zlib.crc32(ascii((_RELEASE, options)).encode())

    def read(self, chunk: Chunk) -> tuple[Batch, FileState]:
        """Its lines, and the state of its file before them."""
        before = self._files.get(chunk.stream)
        if before is None:
            inherited = self._series_layouts.get(chunk.series, Layout()).under(self._options).inherited()
            before = FileState(inherited, chunk.modified, chunk.path)
        elif before.header is not None:
            before = replace(before, layout=replace(before.layout, header=self._headers[before.header]))
        layout, batch, refusal = before.layout.under(self._options), None, ""
        try:
            batch = read_block(chunk.data, layout, self._options, chunk.modified, lambda: chunk.is_side_log)
            finish(replace(batch.layout, unfinished=None))  # the rest of a record may still come
        except InputError as error:
            refusal = before.fault if before.fault.startswith(str(error)) else _refusal(error, chunk, before)
        batch = batch or unread_batch(chunk.data, layout, "no_header")
        self._keep(chunk, self._after(before, chunk, batch, refusal))
        if len(batch.flows):
            self._series_layouts[chunk.series] = batch.layout
        return batch, before

    def locate(self, path_of: Callable[[int], str | None], is_side_log: Callable[[str], bool]) -> None:
        """After a scan. Zeek writes some of its other logs before the conn.log that shows what they are."""
        for number in self._faulty:
            path = path_of(number)
            file = self._files[number]
            is_excused = path and file.header is None and not file.layout.header and is_side_log(path)
            self._faulty[number] = None if is_excused else path

    def review_stopped(self, stopped: Callable[[Iterable[int], float], Mapping[int, tuple[str, bytes]]]) -> None:
        """After a scan. Such a fault is not stored, and the file is read on as soon as it grows."""
        before, self._stopped = self._stopped, {}
        for number, (path, rest) in stopped(self._in_record, CUT_SHORT_SECONDS).items():
            if number in before and (before[number].path, before[number].rest) == (path, rest):
                self._stopped[number] = before[number]
                continue
            file = self._files.get(number)
            record = left_unfinished(file.layout.unfinished if file else None, rest)
            self._stopped[number] = _Stopped(path, rest, record and cut_short(record))
            if record:
                log.error("%s: %s", path, cut_short(record))

    def take_rewinds(self) -> dict[int, Mark]:
        """The faulty files that other settings may read better, and the place from which each is to be read again."""
        rewinds = {}
        for number, path in list(self._faulty.items()):
            file = self._files[number]
            if path and (unused := file.unused) and unused.settings != self._settings:
                log.info("%s is read again from line %d, under the new settings", path, unused.lines + 1)
                rewinds[number] = unused.start
                self.forget([number])
                if unused.lines:
                    self._files[number] = FileState(
                        unused.layout, file.modified, file.path, unused.lines, rejected=unused.rejected
                    )
        return rewinds

    def forget(self, streams: Iterable[int]) -> None:
        for number in streams:
            self._files.pop(number, None)
            self._faulty.pop(number, None)
            self._in_record.discard(number)

    def prune(self, series: Collection[str]) -> None:
        """Forgets the layouts of all but these series, and the headers that no file has."""
        for name in self._series_layouts.keys() - series:
            del self._series_layouts[name]
        for number in self._headers.keys() - {file.header for file in self._files.values()}:
            del self._header_numbers[self._headers.pop(number)]

    def series_of_other_logs(self) -> list[str]:
        """Those that an earlier release, or other settings, took for flows."""
        plans = {name: layout.under(self._options).plan for name, layout in self._series_layouts.items()}
        return [name for name, plan in plans.items() if plan and plan.other_log]

    def _after(self, file: FileState, chunk: Chunk, batch: Batch, refusal: str) -> FileState:
        flows, rejects = len(batch.flows), sum(batch.rejected.values())
        lines, rejected = file.lines + batch.lines, file.rejected + rejects
        lead = 0 if refusal else max(-_RECENT_LINES, min(_RECENT_LINES, file.lead + rejects - flows - batch.other_logs))
        if refusal or lead <= 0:
            fault = refusal
        else:
            fault = _rejection(batch, file.lines, f"{rejected:,} of its {lines:,} lines") if rejects else file.fault
        unused = file.unused or Unused(chunk.start, file.lines, file.rejected, file.layout, self._settings)
        kept = unused if not flows and (fault or rejects or file.unused) else None
        layout, header = self._without_header(batch.layout)
        return FileState(layout, file.modified, file.path, lines, bool(fault), fault, rejected, lead, kept, header)

    def _without_header(self, layout: Learned) -> tuple[Learned, int | None]:
        if layout.header is None:
            return layout, None
        if layout.header not in self._header_numbers:
            number = self._header_numbers[layout.header] = max(self._headers, default=0) + 1
            self._headers[number] = layout.header
        return replace(layout, header=None, seen=()), self._header_numbers[layout.header]

    def _keep(self, chunk: Chunk, file: FileState) -> None:
        self._files[chunk.stream] = file
        self._stopped.pop(chunk.stream, None)
        (self._in_record.add if file.layout.unfinished else self._in_record.discard)(chunk.stream)
        if not file.refused:
            self._faulty.pop(chunk.stream, None)
            return
        if chunk.stream not in self._faulty:
            log.error("%s: %s", chunk.path, file.fault)
        self._faulty[chunk.stream] = chunk.path


def _refusal(error: InputError, chunk: Chunk, file: FileState) -> str:
    text = chunk.data.lstrip()
    number = file.lines + 1 + chunk.data.count(b"\n", 0, len(chunk.data) - len(text))
    line = printable(decode(text[: 4 * _SHOWN_CHARACTERS].partition(b"\n")[0]), _SHOWN_CHARACTERS)
    return f"{error}. Line {number:,} is: {line}"


def _rejection(batch: Batch, lines_before: int, share: str) -> str:
    example = max(batch.examples, key=lambda reject: batch.rejected[reject.reason])
    place = f" in the column {example.column}" if example.column else ""
    cause = f"{share} are rejected, as for {example.reason}{place}: {remedy(example.reason)}"
    return f"{cause}. Line {lines_before + example.line:,} is: {example.text}"
