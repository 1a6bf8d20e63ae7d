"""The tables, and the records of the tailer, the feed and the outboxes."""

import base64
import json
import math
import sqlite3
import struct
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from flowminer.store.blobs import Arrays, write_blob
from flowminer.store.database import DamageError, read_rows, write_rows
from flowminer.store.format1.pipeline import upgrade_pipeline
from flowminer.store.values import EngineCodec

_Rows = Iterator[tuple[list[str | int], Any]]  # paths and JSON values

_FLAGS = ("done", "gone", "grew", "grew_by_blocks", "copied", "has_rows", "mid_line", "skip_rest", "began_mid_line")
_NOTICE_FIELDS = ("id", "labels", "annotations", "started", "ended", "missed")
_BLOB_LEAD = struct.Struct("<HI")  # version, header length
_BLOB_CHECKSUM = struct.Struct("<I")


def upgrade(database: sqlite3.Connection) -> None:
    old = read_rows(database)
    database.execute("ALTER TABLE incidents ADD COLUMN carried INTEGER NOT NULL DEFAULT 0")
    database.execute("ALTER TABLE blobs RENAME TO old_blobs")
    database.execute("CREATE TABLE blobs (name TEXT, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (name, part))")
    pipeline, blobs = EngineCodec().encode(upgrade_pipeline(json.loads(old["pipeline"]), partial(_load, database)))
    for name, arrays in blobs.items():
        write_blob(database, name, arrays())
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


def _load(database: sqlite3.Connection, name: str) -> Arrays:
    """A blob was a version, a JSON header, the arrays' raw contents, and a checksum of all three."""
    blob = bytearray()
    for (part,) in database.execute("SELECT CAST(data AS BLOB) FROM old_blobs WHERE name = ? ORDER BY part", (name,)):
        blob += part
    body = memoryview(blob)[: -_BLOB_CHECKSUM.size]
    if len(body) < _BLOB_LEAD.size or blob[len(body) :] != _BLOB_CHECKSUM.pack(zlib.crc32(body)):
        raise DamageError(f"the arrays {name!r} are missing or fail their checksum")
    offset = _BLOB_LEAD.size + _BLOB_LEAD.unpack_from(body)[1]
    arrays: Arrays = {}
    for key, description, shape in json.loads(blob[_BLOB_LEAD.size : offset]):
        array = np.frombuffer(body, descr_to_dtype(description), math.prod(shape), offset)
        arrays[key] = array.reshape(shape).copy()
        offset += array.nbytes
    return arrays
