"""Files that only Spark can reach. It brings their bytes to Python in Arrow batches, and parses nothing."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any
from urllib.parse import unquote

import numpy as np

from flowminer.batch.spark.parts import HEAD_BYTES, PARQUET_MAGIC, Part, Reading
from flowminer.batch.spark.session import Rdd, Session, map_in_arrow
from flowminer.errors import InputError
from flowminer.files.content import open_content
from flowminer.files.lines import TextFormat, cut, text_format_of
from flowminer.files.names import is_flow_name, uncompressed
from flowminer.files.paths import LEFT_ALONE, is_glob

Task = Callable[[Iterator[Reading]], Iterable[Any]]

MOST_WHOLE_BYTES = 2_000_000_000  # a Java array holds little more
_ASCII = TextFormat(0, "ascii", "\n")


class Hadoop:
    def __init__(self, session: Session, part_bytes: int) -> None:
        self._part_bytes = part_bytes
        # Settings of our own fix where Spark splits a file, however many executors come and go.
        self._session = session.newSession()
        for key, value in session.conf.getAll.items():
            if key.startswith("fs."):
                self._session.conf.set(key, value)
        for key in ("maxPartitionBytes", "openCostInBytes"):
            self._session.conf.set(f"spark.sql.files.{key}", part_bytes)
        self._settings = self._session._jsparkSession.sessionState().newHadoopConf()
        self._path = session._jvm.org.apache.hadoop.fs.Path

    def find(self, given: str, block_bytes: int) -> list[Part]:
        """The files that a PATH stands for, chosen as on a local disk."""
        pattern = self._path(given)
        system = pattern.getFileSystem(self._settings)
        any_kind = os.path.basename(given).strip("*") == ""

        def visit(status: Any, named: bool, any_name: bool) -> Iterator[Part]:
            path = status.getPath()
            if not named and LEFT_ALONE.search(path.getName()):
                return
            if status.isDirectory():
                for entry in system.listStatus(path):
                    yield from visit(entry, False, False)
            elif any_name or is_flow_name(path.getName()):
                uri = path.toString()
                yield Part(uri, uri, status.getLen(), status.getModificationTime() / 1000, block_bytes)

        named = not is_glob(given) and "{" not in given
        matches = system.globStatus(pattern) or ()
        files = {file.name: file for match in matches for file in visit(match, named, named or not any_kind)}
        if not files:
            raise InputError(f"{given}: {'no flow files here' if matches else 'no such file or folder'}")
        return [file for file in files.values() if not self._is_archive_of(file, files.get(uncompressed(file.name)))]

    def divided(self, whole: Part) -> list[Part]:
        if whole.size <= self._part_bytes:
            return [whole]
        head = self._head(whole)
        content = open_content(io.BytesIO(head))
        if not content.compressed and not head.startswith((PARQUET_MAGIC, b"\0")):
            layout = text_format_of(content)
            if layout.newline == b"\n" and uncompressed(whole.name) == whole.name:
                starts = range(0, whole.size, self._part_bytes)
                parts = [replace(whole, start=a, stop=b) for a, b in zip(starts, [*starts[1:], None], strict=True)]
                return [replace(parts[0], head=cut(content, layout, layout.start, HEAD_BYTES).data), *parts[1:]]
        if whole.size > MOST_WHOLE_BYTES:
            raise InputError(
                f"{whole.name}: a file that is not plain text is fetched whole, and the limit is 2 GB; "
                "mount its file system on the executors, or pass a Spark DataFrame"
            )
        return [whole]

    def map(self, parts: Sequence[Part], task: Task, tasks_for: Callable[[Sequence[Part]], int]) -> list[Rdd]:
        whole = [part for part in parts if part.length == part.size]
        split = [part for part in parts if part.length != part.size]
        rdds = []
        if whole:
            files = self._session.read.format("binaryFile").load(_literal(whole))
            rdds.append(self._map(files.coalesce(tasks_for(whole)), "content", whole, task))
        if split:
            lines = self._session.read.text(_literal(split), lineSep="\n")
            rdds.append(
                self._map(lines.coalesce(tasks_for(split)), "concat(cast(value as binary), x'0A')", split, task)
            )
        return rdds

    def _map(self, frame: Any, data: str, parts: Sequence[Part], task: Task) -> Rdd:
        places = self._session.sparkContext.broadcast({(_place(part.path), part.start): part for part in parts})

        def readings(batches: Iterator[Any]) -> Iterator[Reading]:
            for place, runs in groupby(_runs(batches), key=lambda run: run[0]):
                if (part := places.value.get(place)) is None:
                    continue
                pieces = (piece for _, piece in runs)
                if part.length == part.size:
                    yield Reading(part, content=b"".join(pieces))
                else:
                    yield Reading(part, lines=_blocks(pieces, part.block_bytes))

        columns = frame.selectExpr("_metadata.file_path", "_metadata.file_block_start", f"{data} as data")
        return map_in_arrow(columns, lambda batches: task(readings(batches)))

    def _head(self, file: Part) -> bytes:
        path = self._path(file.path)
        stream = path.getFileSystem(self._settings).open(path)
        try:
            return bytes(stream.readNBytes(HEAD_BYTES))
        finally:
            stream.close()

    def _is_archive_of(self, archive: Part, plain: Part | None) -> bool:
        if plain is None or plain is archive:
            return False
        return self._head(plain).startswith(open_content(io.BytesIO(self._head(archive))).read(0, HEAD_BYTES))


def _literal(parts: Sequence[Part]) -> list[str]:
    """Spark takes every path for a glob."""
    return [re.sub(r"([\\*?\[\]{}])", r"\\\1", path) for path in dict.fromkeys(part.path for part in parts)]


def _runs(batches: Iterator[Any]) -> Iterator[tuple[tuple[str, int], bytes]]:
    """The data of consecutive rows of one part, in one piece."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for batch in batches:
        paths, starts, data = batch.columns
        if not len(batch):
            continue
        changes = pc.or_(pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        edges = [0, *(np.flatnonzero(changes.to_numpy(zero_copy_only=False)) + 1).tolist(), len(batch)]
        _, offsets, text = data.buffers()
        offsets = np.frombuffer(offsets, np.int64 if data.type == pa.large_binary() else np.int32)[data.offset :]
        for first, last in pairwise(edges):
            place = _place(unquote(paths[first].as_py())), starts[first].as_py()
            yield place, text[int(offsets[first]) : int(offsets[last])].to_pybytes()


def _place(uri: str) -> str:
    """Hadoop and Spark differ on how many slashes follow a scheme."""
    return re.sub(r":/+", ":", uri, count=1)


def _blocks(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    held: list[bytes] = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) >= size:
            yield _ASCII.to_lines(b"".join(held))
            held.clear()
    if held:
        yield _ASCII.to_lines(b"".join(held))
