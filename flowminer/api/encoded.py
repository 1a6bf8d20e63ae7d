"""Any input as weighted transactions, with the names of their items."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from flowminer.alerts.projection import Projection, least_count, tally_error
from flowminer.api.datasets import Dataset, Progress, merge_all
from flowminer.api.files import StoredFile
from flowminer.api.threads import spread
from flowminer.config import Config
from flowminer.errors import UsageError
from flowminer.formats.baskets import Baskets, read_baskets
from flowminer.items.catalog import Catalog
from flowminer.items.columns import sum_by_code
from flowminer.items.encoding import item_text
from flowminer.items.tally import Counts, Tally
from flowminer.mining.transactions import Hierarchy, Transactions, merged
from flowminer.pipeline.intake import Account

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

    @property
    def is_flows(self) -> bool:
        return self.weight != "baskets"


def encode_flows(dataset: Dataset, config: Config) -> Encoded:
    """One pass finds the items that may be frequent, and a second projects the rows onto them."""
    error = tally_error(config.support)
    tally = dataset.fold(partial(Tally.of, encoding=config.encoding, error=error), partial(Tally.merged, error=error))
    least = least_count(config, tally.total)
    catalog = Catalog(tally.candidates(least), config.encoding)
    projection = Projection(catalog, dataset.fold(catalog.project, Counts.merged))

    def label(item: int) -> tuple[str, str]:
        return item_text(*catalog.items[item].tolist())

    return Encoded(projection.transactions, least, label, dataset.account, config.weight, projection.hierarchy)


class _Vocabulary:
    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def numbered(self, baskets: Baskets) -> Transactions:
        numbers = np.array([self.numbers.setdefault(name, len(self.numbers)) for name in baskets.names], np.int32)
        weights = np.ones(len(baskets.starts) - 1, np.int64)
        return Transactions(baskets.starts, numbers[baskets.items], weights, len(self.numbers))

    def encoded(self, transactions: Transactions, config: Config) -> Encoded:
        names, total = list(self.numbers), transactions.total
        account = Account(lines=total, flows=total)
        return Encoded(transactions, least_count(config, total), lambda item: (None, names[item]), account, "baskets")


def encode_basket_files(files: Sequence[StoredFile], config: Config, progress: Progress | None) -> Encoded:
    vocabulary = _Vocabulary()

    def read(stage: str) -> Iterator[Transactions]:
        size = sum(file.size for file in files)
        for number, file in enumerate(files):
            for baskets in spread(read_baskets, file.blocks()):
                if progress is not None:
                    progress(stage, sum(done.size for done in files[:number]) + file.position, size)
                yield vocabulary.numbered(baskets)

    kept: list[Transactions] = []
    counts, items, total = np.zeros(0, np.int64), 0, 0  # an item that a basket repeats is overcounted, which is safe
    for part in read("Counting"):
        items, total = items + len(part.items), total + len(part)
        counts = sum_by_code(part.items, None, part.item_count) + np.pad(counts, (0, part.item_count - len(counts)))
        kept = [*kept, part] if items <= _KEPT_ITEMS else []
    if len(kept) == 1:
        return vocabulary.encoded(kept[0], config)
    frequent = counts >= least_count(config, total)

    def pruned(part: Transactions) -> Transactions:
        wanted = frequent[part.items]
        starts = np.concatenate([[0], np.cumsum(wanted)])[part.starts]
        return merged([Transactions(starts, part.items[wanted], part.weights, len(frequent))])

    return vocabulary.encoded(merge_all(map(pruned, kept or read("Mining")), merged), config)


def encode_iterable(source: Iterable[Iterable[object]], config: Config) -> Encoded:
    vocabulary, remaining = _Vocabulary(), iter(source)

    def parts() -> Iterator[Transactions]:
        while baskets := list(islice(remaining, _BASKETS_AT_ONCE)):
            yield vocabulary.numbered(_as_baskets(baskets))

    return vocabulary.encoded(merge_all(parts(), merged), config)


def _as_baskets(baskets: Sequence[Iterable[object]]) -> Baskets:
    texts: list[str] = []
    starts = [0]
    for basket in baskets:
        if isinstance(basket, dict):
            texts += [f"{field}={value}" for field, value in basket.items() if value is not None]
        elif isinstance(basket, Iterable):
            texts += map(str, basket)
        else:
            raise UsageError(f"a transaction must be a collection of items, not {type(basket).__name__}")
        starts.append(len(texts))
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    return Baskets(np.array(starts), np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts)), list(numbers))
