"""Any input as weighted transactions, with the names of their items."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from flowminer.batch.datasets import CHANGED, Dataset, Progress, merge_all, report
from flowminer.batch.files import StoredFile
from flowminer.batch.threads import spread
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError, UsageError
from flowminer.files.stored import MAX_LINE_BYTES
from flowminer.formats.baskets import Baskets, read_baskets
from flowminer.mining.transactions import Hierarchy, Transactions, merged
from flowminer.projection.catalog import Catalog
from flowminer.projection.projection import Projection
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.columns import sum_by_code
from flowminer.schema.fields import DEFAULT, place_of

_KEPT_ITEMS = 100_000_000  # basket files with more are read twice
_BASKETS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Encoded:
    transactions: Transactions
    least: int
    label: Callable[[int], tuple[str | None, str]]  # an item's field, which a basket's item lacks, and its value
    account: Account
    weight: str  # what the counts count
    hierarchy: Hierarchy | None = None
    fields: tuple[str, ...] = ()  # in the order that patterns are written

    @property
    def is_flows(self) -> bool:
        return self.weight != "baskets"


def encode_flows(dataset: Dataset, config: Config) -> Encoded:
    """One pass finds the items that may be frequent, and a second projects the rows onto them."""
    error = tally_error(config.support)
    fold = getattr(dataset, "tally", dataset.fold)  # a cluster has its own, which keeps rare items from the driver
    tally = fold(partial(Tally.of, encoding=config.encoding, error=error), partial(Tally.merged, error=error))
    least = config.least_count(tally.total)
    catalog = Catalog(tally.candidates(least), config.encoding, tally.texts)
    projection = Projection(catalog, dataset.fold(catalog.project, Counts.merged))

    def label(item: int) -> tuple[str, str]:
        (named,) = catalog.named([item])
        return named.field, named.text

    names = tuple(sorted({field.name for field in (*DEFAULT, *config.encoding.fields)}, key=place_of))
    return Encoded(projection.transactions, least, label, dataset.account, config.weight, projection.hierarchy, names)


class _Vocabulary:
    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.refused: dict[str, str] = {}

    def numbered(self, baskets: Baskets) -> Transactions:
        numbers = np.array([self.numbers.setdefault(name, len(self.numbers)) for name in baskets.names], np.int32)
        weights = np.ones(len(baskets.starts) - 1, np.int64)
        return Transactions(baskets.starts, numbers[baskets.items], weights, len(self.numbers))

    def encoded(self, transactions: Transactions, config: Config) -> Encoded:
        names, total = list(self.numbers), transactions.total
        account = Account(lines=total, flows=total, refused=self.refused)
        report(account)

        def label(item: int) -> tuple[None, str]:
            return None, names[item].encode(errors="backslashreplace").decode()

        return Encoded(transactions, config.least_count(total), label, account, "baskets")


def whole_baskets(blocks: Iterable[bytes], label: str) -> Iterator[bytes]:
    """A line past the limit comes cut short, and would be counted as a smaller basket."""
    for block in blocks:
        if len(block) > MAX_LINE_BYTES:
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            if np.diff(ends, prepend=-1).max() > MAX_LINE_BYTES + 1:
                raise InputError(f"{label}: has a line over the limit of {MAX_LINE_BYTES >> 20} MiB")
        yield block


def encode_basket_files(files: Sequence[StoredFile], config: Config, progress: Progress | None) -> Encoded:
    vocabulary = _Vocabulary()

    def read(stage: str) -> Iterator[Transactions]:
        done, size = 0, sum(file.size for file in files)
        for file in files:
            try:
                for baskets in spread(read_baskets, whole_baskets(file.blocks(), file.label)):
                    if progress is not None:
                        progress(stage, done + file.position, size)
                    yield vocabulary.numbered(baskets)
            except InputError as error:
                vocabulary.refused.setdefault(file.name, str(error))
            done += file.size

    kept: list[Transactions] = []
    counts, items, total = np.zeros(0, np.int64), 0, 0  # an item that a basket repeats is overcounted, which is safe
    for part in read("Counting"):
        items, total = items + len(part.items), total + len(part)
        counts = sum_by_code(part.items, None, part.item_count) + np.pad(counts, (0, part.item_count - len(counts)))
        kept.append(part)
        if items > _KEPT_ITEMS:
            kept.clear()
    if len(kept) == 1:
        return vocabulary.encoded(kept[0], config)
    frequent = counts >= config.least_count(total)

    def pruned(part: Transactions) -> Transactions:
        if part.item_count > len(frequent):
            raise InputError(CHANGED)
        wanted = frequent[part.items]
        starts = np.concatenate([[0], np.cumsum(wanted)])[part.starts]
        return merged([Transactions(starts, part.items[wanted], part.weights, len(frequent))])

    transactions = merge_all(map(pruned, kept or read("Mining")), merged)
    if transactions.total != total:
        raise InputError(CHANGED)
    return vocabulary.encoded(transactions, config)


def encode_iterable(source: Iterable[Iterable[object]], config: Config) -> Encoded:
    vocabulary, remaining = _Vocabulary(), iter(source)

    def parts() -> Iterator[Transactions]:
        while baskets := list(islice(remaining, _BASKETS_AT_ONCE)):
            yield vocabulary.numbered(_as_baskets(baskets))

    return vocabulary.encoded(merge_all(parts(), merged), config)


def _is_missing(item: object) -> bool:
    """NaN is how pandas pads a row, and is the one float that is not equal to itself."""
    return item is None or (isinstance(item, float) and item != item)


def _items(basket: object) -> Iterable[object]:
    if isinstance(basket, list | tuple | set):
        return basket
    if isinstance(basket, Mapping):
        return (f"{field}={value}" for field, value in basket.items() if not _is_missing(value))
    if isinstance(basket, str) and any(letter.isspace() or letter == "," for letter in basket):
        raise UsageError(f"the transaction {basket[:40]!r} is a string, whose items would be letters; split it first")
    if isinstance(basket, bytes) or not isinstance(basket, Iterable):
        raise UsageError(f"a transaction must be a collection of items, not {type(basket).__name__}")
    return basket


def _as_baskets(baskets: Sequence[Iterable[object]]) -> Baskets:
    texts: list[str] = []
    starts = [0]
    for basket in baskets:
        texts += [str(item) for item in _items(basket) if type(item) in (str, int) or not _is_missing(item)]
        starts.append(len(texts))
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    return Baskets(np.array(starts), np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts)), list(numbers))
