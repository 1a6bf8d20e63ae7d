"""The step from format 1, which release 0.1 wrote, to format 2."""

import base64
import json
import math
import sqlite3
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from flowminer.store.blobs import Arrays, write_blob
from flowminer.store.database import DamageError, read_rows, write_rows

_Rows = Iterator[tuple[list[str | int], Any]]  # paths and JSON values

_FLAGS = ("done", "gone", "grew", "grew_by_blocks", "copied", "has_rows", "mid_line", "skip_rest", "began_mid_line")
_NOTICE_FIELDS = ("id", "labels", "annotations", "started", "ended", "missed")
_BLOB_LEAD = struct.Struct("<HI")  # version, header length
_BLOB_CHECKSUM = struct.Struct("<I")


def upgrade_pipeline(record: Any, arrays: Mapping[str, Arrays]) -> tuple[Any, Mapping[str, Arrays]]:
    """The engine's record and all the arrays that it refers to. `arrays[name]` reads the old ones when asked."""
    return record, arrays


def upgrade(database: sqlite3.Connection) -> None:
    old = read_rows(database)
    database.execute("ALTER TABLE incidents ADD COLUMN carried INTEGER NOT NULL DEFAULT 0")
    database.execute("ALTER TABLE blobs RENAME TO old_blobs")
    database.execute("CREATE TABLE blobs (name TEXT, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (name, part))")
    pipeline, arrays = upgrade_pipeline(json.loads(old["pipeline"]), _OldArrays(database))
    for name in arrays:
        write_blob(database, name, arrays[name])
    database.execute("DROP TABLE old_blobs")
    rows = [(["pipeline"], pipeline), *_tailer(json.loads(old["tailer"])), *_feed(old), *_delivery(old)]
    database.execute("DELETE FROM records")
    write_rows(database, ((json.dumps(path), json.dumps(value)) for path, value in rows))


def _tailer(old: dict[str, Any]) -> _Rows:
    yield ["tailer"], {}
    yield ["tailer", "next_id"], old["next"]
    yield ["tailer", "streams"], {}
    for number, origin, path, device, inode, size, mtime_ns, offset, head, tail, bits, *copies in old["streams"]:
        flags = {name for bit, name in enumerate(_FLAGS) if bits >> bit & 1}
        file = [path, [device, inode], size, mtime_ns]
        head = base64.urlsafe_b64encode(base64.b64decode(head)).decode()
        position: list[Any] = [offset, head, tail, "has_rows" in flags, "began_mid_line" in flags, []]
        lifecycle = [
            "gone" if "gone" in flags else "settled",
            "done" if "done" in flags else "unknown",
            "fragment" if "skip_rest" in flags else "row" if "mid_line" in flags else "line_end",
            "by_blocks" if "grew_by_blocks" in flags else "by_bytes" if "grew" in flags else "never",
            "copy" if "copied" in flags else "original",
        ]
        yield ["tailer", "streams", number], [origin or path, file, position, lifecycle, copies]


def _feed(old: Mapping[str, str]) -> _Rows:
    yield ["feed"], {}
    yield ["feed", "mark"], json.loads(old.get("feed/mark", "null"))
    yield ["feed", "lines"], {}
    for key, line in old.items():
        if key.startswith("feed/line/"):
            yield ["feed", "lines", int(key.removeprefix("feed/line/"))], line


def _delivery(old: Mapping[str, str]) -> _Rows:
    yield ["delivery"], {}
    yield ["delivery", "is_open"], "outbox/open" in old
    yield ["delivery", "outboxes"], {}
    for key, notice in old.items():
        if key.startswith("outbox/") and key != "outbox/open":
            _, receiver, part, name = key.split("/", 3)
            outbox: list[str | int] = ["delivery", "outboxes", receiver]
            yield from ((path, {}) for path in (outbox, [*outbox, "firing"], [*outbox, "queue"]))
            value = dict(zip(_NOTICE_FIELDS, json.loads(notice), strict=True))
            yield [*outbox, part, int(name) if part == "queue" else name], value


class _OldArrays(Mapping[str, Arrays]):
    """A blob was a version, a JSON header, the arrays' raw contents, and a checksum of all three."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._names = [name for (name,) in database.execute("SELECT DISTINCT name FROM old_blobs")]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Arrays:
        if name not in self._names:
            raise KeyError(name)
        blob = bytearray()
        query = "SELECT CAST(data AS BLOB) FROM old_blobs WHERE name = ? ORDER BY part"
        for (part,) in self._database.execute(query, (name,)):
            blob += part
        body = memoryview(blob)[: -_BLOB_CHECKSUM.size]
        if len(body) < _BLOB_LEAD.size or blob[len(body) :] != _BLOB_CHECKSUM.pack(zlib.crc32(body)):
            raise DamageError(f"the arrays {name!r} fail their checksum")
        offset = _BLOB_LEAD.size + _BLOB_LEAD.unpack_from(body)[1]
        arrays: Arrays = {}
        for key, description, shape in json.loads(blob[_BLOB_LEAD.size : offset]):
            array = np.frombuffer(body, descr_to_dtype(description), math.prod(shape), offset)
            arrays[key] = array.reshape(shape).copy()
            offset += array.nbytes
        return arrays
