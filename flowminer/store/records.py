"""The state's typed records, to and from rows of JSON.

A row's key is its path in `State`, as a JSON list. A change to any type that `State` reaches is a new format, which
needs a step in migrations.py. A NamedTuple is stored as a list, so there the order of the fields matters.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from flowminer.delivery.delivery import DeliveryRecord
from flowminer.delivery.feed import FeedRecord
from flowminer.delivery.outbox import OutboxRecord
from flowminer.engine.followed import FileState
from flowminer.files.tailer import TailerRecord


@dataclass(frozen=True)
class State:
    tailer: TailerRecord
    feed: FeedRecord
    delivery: DeliveryRecord
    pipeline: Any  # any JSON value
    files: dict[int, FileState] = field(default_factory=dict)  # the pipeline's, apart so that each has a row


# Each field of these has a row of its own, and so has each entry of a field that is a dict. Any other value is one row.
_SPLIT = (TailerRecord, FeedRecord, DeliveryRecord, OutboxRecord)
_CONFIG = ConfigDict(extra="forbid", val_json_bytes="base64")
_ABSENT = object()

Path = tuple[str | int, ...]
Row = tuple[str, str | None]  # a value of None deletes the row


def changes(old: State | None, new: State) -> Iterator[Row]:
    """The rows that may differ. Entries of dicts are compared as values, so they must not be changed in place."""
    for name, kind in _fields(State).items():
        split = kind in _SPLIT or get_origin(kind) is dict
        yield from _changes((name,), kind, getattr(old, name, _ABSENT), getattr(new, name), split)


def decode(rows: Mapping[str, str]) -> State | None:
    """None if there are no rows. Raises ValueError, TypeError or LookupError if they are no State."""
    tree: dict[str, Any] = {}
    for key, value in sorted(rows.items(), key=lambda row: len(row[0])):  # so a dict comes before its entries
        *parents, name = json.loads(key)
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})  # a state from before a field has no row for it
        branch[name] = json.loads(value)
    return _adapter(State).validate_python((tree,))[0] if tree else None


def explain(error: Exception) -> str:
    """One line on why a record could not be read."""
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}"


def _changes(path: Path, kind: Any, old: Any, new: Any, split: bool) -> Iterator[Row]:
    if old is new:
        return
    if new is _ABSENT:
        yield json.dumps(path), None
    elif not split:
        yield json.dumps(path), _encode(kind, new)
    elif old is _ABSENT:
        yield json.dumps(path), "{}"
    if split and kind in _SPLIT:
        for name, part in _fields(kind).items():
            before, after = getattr(old, name, _ABSENT), getattr(new, name, _ABSENT)
            yield from _changes((*path, name), part, before, after, split=get_origin(part) is dict)
    elif split:
        entry = get_args(kind)[1]
        old, new = ({} if entries is _ABSENT else entries for entries in (old, new))
        changed = [key for key, value in new.items() if (was := old.get(key, _ABSENT)) is not value and was != value]
        for key in (*changed, *old.keys() - new.keys()):
            yield from _changes((*path, key), entry, old.get(key, _ABSENT), new.get(key, _ABSENT), entry in _SPLIT)


def _encode(kind: Any, value: Any) -> str:
    # The json module writes the text, since pydantic refuses the lone surrogates of file names that are not UTF-8.
    (plain,) = _adapter(kind).dump_python((value,))
    return json.dumps(plain, separators=(",", ":"), default=partial(to_jsonable_python, bytes_mode="base64"))


@cache
def _adapter(kind: Any) -> TypeAdapter[tuple[Any]]:
    """For a tuple of one, since pydantic takes no config for a dataclass itself."""
    return TypeAdapter(tuple[kind], config=_CONFIG)


@cache
def _fields(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)
