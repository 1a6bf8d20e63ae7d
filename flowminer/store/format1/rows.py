"""Values, patterns and rows. A tag was `field | form << 8 | prefix length << 16`, with one of seven fields."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flowminer.schema.columns import join
from flowminer.schema.fields import DEFAULT, DST_IP, DST_PORT, EXPORTER, PROTO, RTT, SRC_IP, SRC_PORT, Field
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import Items, items_of
from flowminer.schema.values import KEY_SHIFT, LENGTH_SHIFT, Form, Values, tag
from flowminer.store.blobs import Arrays

Old: TypeAlias = dict[str, Any]
Load: TypeAlias = Callable[[str], Arrays]

_FIELDS = (SRC_IP, SRC_PORT, DST_IP, DST_PORT, PROTO, RTT, EXPORTER)
_KEYS = np.array([field.key << KEY_SHIFT for field in _FIELDS], np.uint64)
# The lines of a baseline's `items`. Those between them held prefixes.
_SAMPLED = {SRC_IP: 0, DST_IP: 3, SRC_PORT: 6, DST_PORT: 7, PROTO: 8, EXPORTER: 9}


def items_from(old: Sequence[Sequence[int]]) -> Items:
    return tuple(sorted(items_of(_retagged(np.array(old, np.uint64).reshape(-1, 3)), _FIELDS, {})))


def pane_rows(old: Arrays, weight: str, rows: int) -> Flows:
    """What thinning had left of so many `rows`, weighing as much as all of them."""
    flows = _flows(dict(zip(_FIELDS, old["codes"], strict=True)), _retagged(old["values"]))
    numbers = {weight: old["weight"]} if "weight" in old else {}
    if 0 < len(flows) < rows:
        strides = np.diff(np.arange(len(flows) + 1) * rows // len(flows))
        numbers = {"flows": strides} | {name: column * strides for name, column in numbers.items()}
    return replace(flows, time=old.get("time"), numbers=numbers)


def sampled_rows(old: Arrays) -> Flows:
    """The rows of some steps of the baseline."""
    values = _retagged(old["values"])
    rtt = old["rtt"].astype(str).astype(np.float64)  # by way of text, a float32 of 0.1 stays 0.1
    readings = np.zeros((len(rtt), 3), np.uint64)
    readings[:, 0], readings[:, 2] = tag(RTT, Form.REAL), rtt.view(np.uint64)
    columns = {field: old["items"][line] for field, line in _SAMPLED.items()}
    columns[RTT] = np.where(np.isnan(rtt), 0, len(values) + np.arange(len(rtt)))
    return join([_flows(columns, np.concatenate([values, readings]))])


def _flows(columns: dict[Field, NDArray[Any]], values: Values) -> Flows:
    filled = np.array([columns[field].any() for field in DEFAULT])
    codes = np.array([columns[field] for field in DEFAULT], np.int32)[filled]
    return Flows(tuple(field for field, kept in zip(DEFAULT, filled, strict=True) if kept), codes, values)


def _retagged(old: Values) -> Values:
    field, form, length = (old[:, 0] >> np.uint64(shift) & np.uint64(255) for shift in (0, 8, 16))
    values = old.copy()
    values[:, 0] = (form | length << np.uint64(LENGTH_SHIFT) | _KEYS[field]) * (form > 0)
    return values
