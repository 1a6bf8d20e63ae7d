"""Basket files on a cluster. The driver learns the names of the frequent items and of no others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from flowminer.batch.baskets import read_file, warn_of
from flowminer.batch.datasets import CHANGED, merge_all, report
from flowminer.batch.encoded import Encoded
from flowminer.batch.spark.archive import Archive
from flowminer.batch.spark.folding import reduced
from flowminer.batch.spark.parts import Reading
from flowminer.batch.spark.session import plain_failures
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.formats.baskets.files import BasketLayout
from flowminer.formats.baskets.model import BasketOptions, Baskets
from flowminer.mining.transactions import Transactions, merged
from flowminer.schema.columns import sum_by_code


class _Note(NamedTuple):
    """Is counted among the items: a part's baskets, and why its file can be read no further."""

    name: str
    start: int
    error: str
    doubt: str


class _Reader(NamedTuple):
    options: BasketOptions
    layouts: Mapping[str, BasketLayout]  # of the files that have several parts

    def baskets(self, reading: Reading) -> Iterator[tuple[Baskets, str]]:
        name = reading.part.name
        for baskets, doubt in read_file(reading.blocks(), name, self.options, self.layouts.get(name)):
            if baskets.orders is not None:
                raise InputError(
                    f"{name}: has a line for each item of an order, which --spark cannot join; run without it"
                )
            yield baskets, doubt


def encode_baskets(archive: Archive, config: Config, options: BasketOptions) -> Encoded:
    with plain_failures():
        divided = {part.name for part in archive.parts if part.start}
        firsts = [part for part in archive.parts if part.name in divided and not part.start]
        reader = _Reader(options, archive.map(partial(_layouts, options), firsts).collectAsMap() if firsts else {})
        counts = archive.map(partial(_count, reader)).reduceByKey(add)
        notes = counts.filter(lambda pair: isinstance(pair[0], _Note)).collectAsMap()
        faults = {note.name: note for note in sorted(notes, reverse=True) if note.error}

        def is_read(name: str, start: int) -> bool:
            return name not in faults or start <= faults[name].start

        total = sum(baskets for note, baskets in notes.items() if is_read(note.name, note.start))
        account = Account(lines=total, flows=total, refused={name: faults[name].error for name in sorted(faults)})
        warn_of({note.name: note.doubt for note in sorted(notes) if note.doubt})
        report(account)
        least = config.least_count(total)
        names = sorted(counts.filter(lambda pair: isinstance(pair[0], str) and pair[1] >= least).keys().collect())
        numbers = {name: number for number, name in enumerate(names)}
        parts = [part for part in archive.parts if is_read(*part.key)]
        transactions = reduced(archive.map(partial(_project, reader, numbers), parts), merged)
    if transactions.total != total:
        raise InputError(CHANGED)
    return Encoded(transactions, least, lambda item: (None, names[item]), account, "baskets")


def _layouts(options: BasketOptions, readings: Iterator[Reading]) -> Iterator[tuple[str, BasketLayout]]:
    for reading in readings:
        with suppress(InputError):  # the first pass reports it
            yield reading.part.name, BasketLayout.of(next(reading.blocks(), b""), options)


def _count(reader: _Reader, readings: Iterator[Reading]) -> Iterator[tuple[str | _Note, int]]:
    """Overcounting an item, as when a basket repeats it, is safe."""
    counts: Counter[str] = Counter()
    for reading in readings:
        total, fault, doubt = 0, "", ""
        try:
            for baskets, of_block in reader.baskets(reading):
                doubt = doubt or of_block
                total += len(baskets.starts) - 1
                of_name = sum_by_code(baskets.items, None, max(1, len(baskets.names))).tolist()
                for name, count in zip(baskets.names, of_name, strict=False):
                    counts[name] += count
        except InputError as error:
            fault = str(error)
        yield _Note(*reading.part.key, fault, doubt), total
    yield from counts.items()


def _project(reader: _Reader, numbers: Mapping[str, int], readings: Iterator[Reading]) -> Iterator[Transactions]:
    def pruned(reading: Reading) -> Iterator[Transactions]:
        with suppress(InputError):  # the first pass has reported it
            for baskets, _ in reader.baskets(reading):
                weights = np.ones(len(baskets.starts) - 1, np.int64)
                rows = Transactions(baskets.starts, baskets.items, weights, len(baskets.names))
                yield merged(
                    [rows.renumbered(np.array([numbers.get(name, -1) for name in baskets.names]), len(numbers))]
                )

    yield merge_all((rows for reading in readings for rows in pruned(reading)), merged)
