"""The engine's state, to and from JSON. Each `WrittenOnce` value in it is a blob, which the JSON only names."""

import json
import secrets
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from flowminer.engine.live import LiveState
from flowminer.records import WrittenOnce
from flowminer.store.blobs import Arrays

_FIELDS = "fields"  # the array of a blob that holds the rest of its value, as JSON


@cache
def _adapter(kind: Any) -> TypeAdapter[tuple[Any]]:
    """For a tuple of one, since pydantic takes no config for a dataclass itself."""
    return TypeAdapter(tuple[kind], config=ConfigDict(extra="forbid"))


class _Blob:
    """The context in which one value's own fields are written or read."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def put_value(self, value: WrittenOnce, dump: Callable[[Any], Any]) -> Any:
        return dump(value)

    def get_value(self, fields: Any, build: Callable[[Any], Any], kind: type) -> Any:
        return build(fields)

    def put_array(self, array: NDArray[Any]) -> str:
        self.arrays[name := str(len(self.arrays))] = array
        return name

    def get_array(self, name: str) -> NDArray[Any]:
        return self.arrays[name]


def _arrays_of(value: WrittenOnce) -> Arrays:
    blob = _Blob({})
    kind: type = type(value)
    (fields,) = _adapter(kind).dump_python((value,), context=blob)
    return blob.arrays | {_FIELDS: np.frombuffer(json.dumps(fields).encode(), np.uint8)}


class EngineCodec:
    """Remembers the name of each value, so that none is written twice."""

    def __init__(self) -> None:
        self._names: WeakKeyDictionary[WrittenOnce, str] = WeakKeyDictionary()
        self._blobs: dict[str, Callable[[], Arrays]] = {}
        self._loaded: dict[str, WrittenOnce] = {}
        self._load: Callable[[str], Arrays] = lambda name: {}

    def encode(self, state: LiveState) -> tuple[Any, dict[str, Callable[[], Arrays]]]:
        """A JSON value, and for each blob that it names a function that gives the arrays."""
        (record,) = _adapter(LiveState).dump_python((state,), context=self)
        blobs, self._blobs = self._blobs, {}
        return record, blobs

    def decode(self, record: Any, load: Callable[[str], Arrays]) -> LiveState:
        self._load = load
        try:
            state: LiveState = _adapter(LiveState).validate_python((record,), context=self)[0]
        finally:
            self._loaded = {}
        return state

    def put_value(self, value: WrittenOnce, dump: Callable[[Any], Any]) -> str:
        name = self._names.get(value) or self._names.setdefault(value, secrets.token_hex(8))
        self._blobs[name] = partial(_arrays_of, value)
        return name

    def get_value(self, name: str, build: Callable[[Any], Any], kind: type) -> WrittenOnce:
        if name not in self._loaded:
            arrays = self._load(name)
            fields = json.loads(arrays[_FIELDS].tobytes())
            self._loaded[name] = value = _adapter(kind).validate_python((fields,), context=_Blob(arrays))[0]
            self._names[value] = name
            value.narrow()
        return self._loaded[name]
