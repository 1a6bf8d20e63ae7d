"""Merging what tasks make of their batches: first in each task, then on the executors, and last on the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Generic, TypeAlias

from flowminer.batch.datasets import Result, merge_all
from flowminer.batch.spark.parts import Receipts
from flowminer.batch.spark.session import Rdd

Merge: TypeAlias = Callable[[Sequence[Result]], Result]

SENT_AT_ONCE = 32  # results of tasks; more are merged on the executors first


@dataclass(frozen=True)
class Folded(Generic[Result]):
    receipts: Receipts
    results: list[Result]  # one, or none where there was no batch

    @staticmethod
    def of(merge: Merge[Result], results: Iterator[Result], receipts: Receipts) -> Folded[Result]:
        """The receipts need be complete only once the results have been taken."""
        first = list(islice(results, 1))
        return Folded(receipts, [merge_all(chain(first, results), merge)] if first else [])

    @staticmethod
    def merged(merge: Merge[Result], parts: Sequence[Folded[Result]]) -> Folded[Result]:
        results = [result for part in parts for result in part.results]
        receipts = {key: receipt for part in parts for key, receipt in part.receipts.items()}
        return Folded(receipts, [merge(results)] if results else [])


Gather: TypeAlias = Callable[[Rdd, Merge[Result]], Folded[Result]]


def gathered(folded: Rdd, merge: Merge[Result]) -> Folded[Result]:
    return reduced(folded, partial(Folded.merged, merge))


def reduced(results: Rdd, merge: Merge[Result]) -> Result:
    while (tasks := results.getNumPartitions()) > SENT_AT_ONCE:
        groups = -(-tasks // SENT_AT_ONCE)
        numbered = results.mapPartitionsWithIndex(lambda task, some: ((task, result) for result in some))
        results = numbered.partitionBy(groups, int).mapPartitions(lambda some: [merge([r for _, r in some])])
    return merge(results.collect())
