"""Any input as weighted transactions, with the names of their items."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from flowminer.batch.datasets import Dataset
from flowminer.batch.passes import tally_and_project
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.mining.transactions import Hierarchy, Transactions
from flowminer.projection.projection import Projection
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
    catalog, rows = tally_and_project(dataset, config)
    projection = Projection.onto(catalog, rows)
    least = config.least_count(projection.transactions.total)

    def label(item: int) -> tuple[str, str]:
        (named,) = catalog.named([item])
        return named.field, named.text

    names = tuple(sorted({field.name for field in (*DEFAULT, *config.encoding.fields)}, key=place_of))
    return Encoded(projection.transactions, least, label, dataset.account, config.weight, projection.hierarchy, names)
