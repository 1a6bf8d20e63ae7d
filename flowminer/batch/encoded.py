"""Any input as weighted transactions, with the names of their items."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from flowminer.batch.datasets import Dataset
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.mining.transactions import Hierarchy, Transactions
from flowminer.projection.catalog import Catalog
from flowminer.projection.projection import Projection
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.fields import DEFAULT, place_of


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
