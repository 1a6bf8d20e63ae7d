"""Baskets on this machine as weighted transactions."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowminer.batch.datasets import CHANGED, Progress, merge_all, report
from flowminer.batch.encoded import Encoded
from flowminer.batch.files import StoredFile
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.files.stored import MAX_LINE_BYTES
from flowminer.formats.baskets.files import BasketLayout
from flowminer.formats.baskets.model import BasketOptions, Baskets, Order
from flowminer.mining.transactions import Transactions, merged
from flowminer.schema.columns import sum_by_code
from flowminer.threads import spread

log = logging.getLogger(__name__)

_KEPT_ITEMS = 100_000_000  # basket files with more are read twice
_MOST_DOUBTS = 5  # files named in warnings


def read_file(
    blocks: Iterable[bytes],
    label: str,
    options: BasketOptions,
    layout: BasketLayout | None = None,
    each: Callable[[Callable[[bytes], Any], Iterable[bytes]], Iterable[Any]] = map,
) -> Iterator[tuple[Baskets, str]]:
    """Each block's baskets, and any doubt about how they were read. With no `layout`, the first block tells it."""
    try:
        remaining = map(_whole_lines, blocks)
        if first := list(islice(remaining, 1)):
            known = layout or BasketLayout.of(first[0], options)
            yield from each(lambda block: (known.read(block), known.doubt(block)), chain(first, remaining))
    except InputError as error:
        raise InputError(f"{label}: {str(error).removeprefix(f'{label}: ')}") from None


def _whole_lines(block: bytes) -> bytes:
    """A line past the limit comes cut short, and would be counted as a smaller basket."""
    if len(block) > MAX_LINE_BYTES:
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        if np.diff(ends, prepend=-1).max() > MAX_LINE_BYTES + 1:
            raise InputError(f"has a line over the limit of {MAX_LINE_BYTES >> 20} MiB")
    return block


def warn_of(doubts: Mapping[str, str]) -> None:
    for label, doubt in islice(doubts.items(), _MOST_DOUBTS):
        log.warning("%s: %s", label, doubt)


class _Vocabulary:
    """Numbers the items of many parts, and holds the lines of orders until all have come."""

    def __init__(self) -> None:
        self.refused: dict[str, str] = {}
        self._items: dict[str, int] = {}
        self._orders: dict[Order, int] = {}
        self._lines: list[NDArray[np.int32]] = []  # orders above, and their items below

    def numbered(self, parts: Iterable[Baskets]) -> Iterator[Transactions]:
        self._orders, self._lines = {}, []
        for part in parts:
            items = _numbers(self._items, part.names)[part.items]
            if part.orders is None:
                yield self._transactions(part.starts, items)
            else:
                self._lines.append(np.stack([_numbers(self._orders, part.orders).repeat(np.diff(part.starts)), items]))
        if self._lines:
            orders, items = np.concatenate(self._lines, axis=1)
            joined = Baskets.of_pairs(orders, items, len(self._orders), ())
            yield self._transactions(joined.starts, joined.items)

    def encoded(self, transactions: Transactions, config: Config) -> Encoded:
        names, total = list(self._items), transactions.total
        account = Account(lines=total, flows=total, refused=self.refused)
        report(account)

        def label(item: int) -> tuple[None, str]:
            return None, names[item].encode(errors="backslashreplace").decode()

        return Encoded(transactions, config.least_count(total), label, account, "baskets")

    def _transactions(self, starts: NDArray[np.int64], items: NDArray[np.int32]) -> Transactions:
        return Transactions(starts, items, np.ones(len(starts) - 1, np.int64), len(self._items))


def _numbers(known: dict[Any, int], keys: Iterable[Any]) -> NDArray[np.int32]:
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int32)


def encode_parts(parts: Iterable[Baskets], config: Config) -> Encoded:
    vocabulary = _Vocabulary()
    return vocabulary.encoded(merge_all(vocabulary.numbered(parts), merged), config)


def encode_files(
    files: Sequence[StoredFile], config: Config, options: BasketOptions, progress: Progress | None
) -> Encoded:
    vocabulary = _Vocabulary()
    doubts: dict[str, str] = {}

    def read(stage: str) -> Iterator[Baskets]:
        done, size = 0, sum(file.size for file in files)
        for file in files:
            try:
                for baskets, doubt in read_file(file.blocks(), file.label, options, each=spread):
                    if doubt:
                        doubts[file.label] = doubt
                    if progress is not None:
                        progress(stage, done + file.position, size)
                    yield baskets
            except InputError as error:
                vocabulary.refused.setdefault(file.name, str(error))
            done += file.size

    kept: list[Transactions] = []
    counts, items, total = np.zeros(0, np.int64), 0, 0  # an item that a basket repeats is overcounted, which is safe
    for part in vocabulary.numbered(read("Counting")):
        items, total = items + len(part.items), total + len(part)
        counts = sum_by_code(part.items, None, part.item_count) + np.pad(counts, (0, part.item_count - len(counts)))
        kept.append(part)
        if items > _KEPT_ITEMS:
            kept.clear()
    warn_of(doubts)
    if len(kept) == 1:
        return vocabulary.encoded(kept[0], config)
    frequent = counts >= config.least_count(total)

    def pruned(part: Transactions) -> Transactions:
        if part.item_count > len(frequent):
            raise InputError(CHANGED)
        return merged([part.renumbered(np.where(frequent, np.arange(len(frequent)), -1), len(frequent))])

    transactions = merge_all(map(pruned, kept or vocabulary.numbered(read("Mining"))), merged)
    if transactions.total != total:
        raise InputError(CHANGED)
    return vocabulary.encoded(transactions, config)
