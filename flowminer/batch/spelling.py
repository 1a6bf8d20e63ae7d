"""Writing many sets of items at once, as text or as objects."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowminer.batch.encoded import Encoded
from flowminer.formats.headers import printable
from flowminer.mining.transactions import Itemsets
from flowminer.schema.patterns import quoted, term_text

Numbers = NDArray[np.integer[Any]]  # of sets

_LONGEST_SHOWN = 200  # characters of an item in a table


class Spelling:
    """Sets of one length form a matrix, so the work is done once for each length and not for each set."""

    def __init__(self, sets: Itemsets, encoded: Encoded) -> None:
        used = np.flatnonzero(np.bincount(sets.items))
        labels = [encoded.label(item) for item in used.tolist()]
        places = [encoded.fields.index(field) if field else 0 for field, _ in labels]
        order = sorted(range(len(used)), key=lambda n: (places[n], labels[n][1]))
        self._sets, self._lengths, self._is_flows = sets, sets.lengths, encoded.is_flows
        self._fields = encoded.fields
        self._labels, self._places = [labels[n] for n in order], np.array(places, np.intp)[order]
        self._label_of = np.zeros(used.max(initial=0) + 1, np.uint32)
        self._label_of[used[order]] = np.arange(len(used))

    def text(self, numbers: Numbers) -> pl.Series:
        return self._joined(numbers, self._words, " ")

    def safe_text(self, numbers: Numbers) -> pl.Series:
        return self._joined(numbers, self._safe_words, " ")

    def json(self, numbers: Numbers) -> pl.Series:
        opening, closing = "{}" if self._is_flows else "[]"
        return opening + self._joined(numbers, self._json_words, ", ") + closing

    def column(self, numbers: Numbers) -> pl.Series:
        """A flow pattern is its text, and a basket pattern a list."""
        if self._is_flows:
            return self.text(numbers)
        return self._series(numbers, self._words, lambda rows: rows.arr.to_list(), pl.List(pl.String))

    def fields(self, numbers: Numbers) -> list[pl.Series]:
        """A column for each field, null where the pattern leaves it open."""
        values = pl.Series([*(value for _, value in self._labels), None], dtype=pl.String)
        table = np.full((len(self._fields), len(numbers)), len(self._labels), np.uint32)
        for rows, matrix in self._by_length(numbers):
            table[self._places[matrix], rows[:, None]] = matrix
        names = (f"{field}_value" if field in ("pattern", "count", "support") else field for field in self._fields)
        return [values.gather(line).alias(name) for name, line in zip(names, table, strict=True)]

    def objects(self, numbers: Numbers) -> list[Any]:
        members = np.empty(len(numbers), object)
        for rows, matrix in self._by_length(numbers):
            lists = self._objects[matrix].tolist()
            members[rows] = np.fromiter(map(dict, lists) if self._is_flows else lists, object, len(rows))
        return list(members)

    @cached_property
    def _words(self) -> pl.Series:
        return pl.Series(
            [term_text(field, value) if field else value for field, value in self._labels], dtype=pl.String
        )

    @cached_property
    def _safe_words(self) -> pl.Series:
        words = (quoted(word) if " " in word and not self._is_flows else word for word in self._words)
        return pl.Series([printable(word, _LONGEST_SHOWN) for word in words], dtype=pl.String)

    @cached_property
    def _json_words(self) -> pl.Series:
        words = [(f"{json.dumps(field)}: " if field else "") + json.dumps(value) for field, value in self._labels]
        return pl.Series(words, dtype=pl.String)

    @cached_property
    def _objects(self) -> NDArray[np.object_]:
        members: Sequence[object] = self._labels if self._is_flows else [value for _, value in self._labels]
        return np.fromiter(members, object, len(members))

    def _by_length(self, numbers: Numbers) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint32]]]:
        """Positions in `numbers`, and a line of labels for each, in the order they are written."""
        lengths = self._lengths[numbers]
        for length in np.flatnonzero(np.bincount(lengths)):
            rows = np.flatnonzero(lengths == length)
            matrix = self._label_of[self._sets.items[self._sets.starts[numbers[rows], None] + np.arange(length)]]
            matrix.sort(axis=1)
            yield rows, matrix

    def _joined(self, numbers: Numbers, words: pl.Series, separator: str) -> pl.Series:
        return self._series(numbers, words, lambda rows: rows.arr.join(separator), pl.String())

    def _series(
        self, numbers: Numbers, words: pl.Series, finish: Callable[[pl.Series], pl.Series], kind: pl.DataType
    ) -> pl.Series:
        series, place = pl.Series(dtype=kind), np.empty(len(numbers), np.uint32)
        for rows, matrix in self._by_length(numbers):
            place[rows] = np.arange(len(series), len(series) + len(rows))
            series.append(finish(words.gather(matrix.ravel()).reshape(matrix.shape)))
        return series.rechunk().gather(place)
