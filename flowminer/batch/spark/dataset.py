"""Flows on a cluster, for `mine`, `rules` and `diff`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from flowminer.batch.datasets import CHANGED, Result, merge_all, report
from flowminer.batch.spark.archive import Archive
from flowminer.batch.spark.folding import Folded, Gather, Merge, gathered
from flowminer.batch.spark.session import Rdd, for_executors, plain_failures
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.formats.options import ReadOptions
from flowminer.projection.tally import Counts, Tally
from flowminer.schema.flows import Flows
from flowminer.schema.table import mixed
from flowminer.schema.values import texts_of

if TYPE_CHECKING:
    from flowminer.batch.spark.frames import Frame

_SMALL_TALLY_SUPPORT = Fraction(1, 100)  # from here up, a tally forgets enough to be sent as it is
_MOST_BUCKETS = 1000


class SparkFlows:
    def __init__(self, source: Archive | Frame, config: Config, options: ReadOptions) -> None:
        self._source, self._config, self._options = source, for_executors(config), options
        self.account = Account()
        self._passes = 0

    def fold(self, work: Callable[[Flows], Result], merge: Merge[Result], gather: Gather[Result] = gathered) -> Result:
        with plain_failures():
            account, result = self._source.scan(self._config, self._options, lambda _, f: work(f), merge, gather)
        self._passes += 1
        if self._passes == 1:
            self.account = account
            report(account, self._options.fields)
        elif (account.flows, account.ignored) != (self.account.flows, self.account.ignored):
            raise InputError("\n".join([*account.refused.values(), CHANGED]))
        return result

    def tally(self, work: Callable[[Flows], Tally], merge: Merge[Tally]) -> Tally:
        """Like `fold`, but an item that cannot be frequent is left on the executors, however low the support."""
        is_small = self._config.support >= _SMALL_TALLY_SUPPORT
        return self.fold(work, merge, gathered if is_small else partial(_sifted, self._config))


def _sifted(config: Config, tallies: Rdd, _: Merge[Tally]) -> Folded[Tally]:
    """Items are summed in the bucket of their hash. Every bucket learns the totals, and so the threshold."""
    buckets = max(1, min(tallies.getNumPartitions(), _MOST_BUCKETS))
    dealt = tallies.flatMap(partial(_deal, buckets)).partitionBy(buckets, int).values()
    sifted = dealt.mapPartitions(partial(_sift, config)).collect()
    # Each bucket has the whole total and slack, so they do not add up.
    return Folded.merged(lambda some: replace(Tally.merged(some), total=some[0].total, slack=some[0].slack), sifted)


def with_items(tally: Tally, items: Counts) -> Tally:
    return replace(tally, items=items, texts=texts_of(items.keys, tally.texts))


def _deal(buckets: int, of_task: Folded[Tally]) -> Iterator[tuple[int, Folded[Tally]]]:
    yield 0, Folded(of_task.receipts, [])
    for tally in of_task.results:
        keys, counts = tally.items.keys, tally.items.counts
        bucket_of = (mixed(keys.sum(axis=1).view(np.int64)) * buckets).astype(np.int16)
        order = np.argsort(bucket_of, kind="stable")
        for bucket, rows in enumerate(np.split(order, np.searchsorted(bucket_of[order], np.arange(1, buckets)))):
            yield bucket, Folded({}, [with_items(tally, Counts(keys[rows], counts[rows]))])


def _sift(config: Config, dealt: Iterator[Folded[Tally]]) -> Iterator[Folded[Tally]]:
    summed = merge_all(dealt, partial(Folded.merged, Tally.merged))
    kept = [with_items(t, t.items.above(config.least_count(t.total) - t.slack - 1)) for t in summed.results]
    yield Folded(summed.receipts, kept)
