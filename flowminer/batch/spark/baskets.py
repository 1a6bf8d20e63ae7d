"""Basket files on a cluster. The driver learns the names of the frequent items and of no others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from flowminer.batch.datasets import CHANGED, merge_all, report
from flowminer.batch.encoded import Encoded, whole_baskets
from flowminer.batch.spark.archive import Archive
from flowminer.batch.spark.folding import reduced
from flowminer.batch.spark.parts import Reading
from flowminer.batch.spark.session import plain_failures
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.formats.baskets import Baskets, read_baskets
from flowminer.mining.transactions import Transactions, merged
from flowminer.schema.columns import sum_by_code


class _Note(NamedTuple):
    """Is counted among the items: a part's baskets, and why its file can be read no further."""

    name: str
    start: int
    error: str


def encode_baskets(archive: Archive, config: Config) -> Encoded:
    with plain_failures():
        counts = archive.map(_count).reduceByKey(add)
        notes = counts.filter(lambda pair: isinstance(pair[0], _Note)).collectAsMap()
        faults = {note.name: note for note in sorted(notes, reverse=True) if note.error}

        def is_read(name: str, start: int) -> bool:
            return name not in faults or start <= faults[name].start

        total = sum(baskets for note, baskets in notes.items() if is_read(note.name, note.start))
        account = Account(lines=total, flows=total, refused={name: faults[name].error for name in sorted(faults)})
        report(account)
        least = config.least_count(total)
        names = sorted(counts.filter(lambda pair: isinstance(pair[0], str) and pair[1] >= least).keys().collect())
        numbers = {name: number for number, name in enumerate(names)}
        parts = [part for part in archive.parts if is_read(*part.key)]
        transactions = reduced(archive.map(partial(_project, numbers), parts), merged)
    if transactions.total != total:
        raise InputError(CHANGED)
    return Encoded(transactions, least, lambda item: (None, names[item]), account, "baskets")


def _baskets(reading: Reading) -> Iterator[Baskets]:
    return map(read_baskets, whole_baskets(reading.blocks(), reading.part.name))


def _count(readings: Iterator[Reading]) -> Iterator[tuple[str | _Note, int]]:
    """Overcounting an item, as when a basket repeats it, is safe."""
    counts: Counter[str] = Counter()
    for reading in readings:
        total, fault = 0, ""
        try:
            for baskets in _baskets(reading):
                total += len(baskets.starts) - 1
                of_name = sum_by_code(baskets.items, None, max(1, len(baskets.names))).tolist()
                for name, count in zip(baskets.names, of_name, strict=False):
                    counts[name] += count
        except InputError as error:
            fault = str(error)
        yield _Note(*reading.part.key, fault), total
    yield from counts.items()


def _project(numbers: Mapping[str, int], readings: Iterator[Reading]) -> Iterator[Transactions]:
    def pruned(reading: Reading) -> Iterator[Transactions]:
        with suppress(InputError):  # the first pass has reported it
            for baskets in _baskets(reading):
                items = np.array([numbers.get(name, -1) for name in baskets.names], np.int32)[baskets.items]
                starts = np.append(0, np.cumsum(items >= 0))[baskets.starts]
                weights = np.ones(len(starts) - 1, np.int64)
                yield merged([Transactions(starts, items[items >= 0], weights, len(numbers))])

    yield merge_all((rows for reading in readings for rows in pruned(reading)), merged)
