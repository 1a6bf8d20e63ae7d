"""Flows on a cluster, for `mine`, `rules` and `diff`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from flowminer.batch.datasets import CHANGED, merge_all, report
from flowminer.batch.spark.archive import Archive, Digest, Key, Receipts, Result
from flowminer.batch.spark.session import Rdd, for_executors, plain_failures
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.projection.projection import least_count
from flowminer.projection.tally import Counts, Tally
from flowminer.schema.flows import Flows
from flowminer.schema.table import row_hashes

if TYPE_CHECKING:
    from flowminer.batch.spark.frames import Frame

Merge = Callable[[Sequence[Result]], Result]

_SENT_AT_ONCE = 32  # results of tasks; more are merged on the executors first
_SMALL_TALLY_SUPPORT = Fraction(1, 100)  # from here up, a tally forgets enough to be sent as it is
_MOST_BUCKETS = 1000


class SparkFlows:
    def __init__(self, source: Archive | Frame, config: Config) -> None:
        self._source, self._config = source, for_executors(config)
        self.account = Account()
        self._passes = 0

    def fold(self, work: Callable[[Flows], Result], merge: Merge[Result]) -> Result:
        def both(pairs: Sequence[tuple[Receipts, Result]]) -> tuple[Receipts, Result]:
            return _united(receipts for receipts, _ in pairs), merge([result for _, result in pairs])

        return self._scan(partial(_fold, work, merge), partial(reduced, merge=both))

    def tally(self, work: Callable[[Flows], Tally], merge: Merge[Tally]) -> Tally:
        """Like `fold`, but an item that cannot be frequent is left on the executors, however low the support."""
        if self._config.support >= _SMALL_TALLY_SUPPORT:
            return self.fold(work, merge)
        config = self._config

        def gather(tallies: Rdd) -> tuple[Receipts, Tally]:
            buckets = max(1, min(tallies.getNumPartitions(), _MOST_BUCKETS))
            dealt = tallies.flatMap(partial(_deal, buckets)).partitionBy(buckets, int)
            receipts, sifted = zip(*dealt.mapPartitions(partial(_sift, config)).collect(), strict=True)
            items = Counts.merged([tally.items for tally in sifted])
            return _united(receipts), Tally(items, sifted[0].total, sifted[0].slack)

        return self._scan(partial(_fold, work, merge), gather)

    def _scan(self, digest: Digest, gather: Callable[[Rdd], tuple[Receipts, Result]]) -> Result:
        with plain_failures():
            account, result = self._source.scan(self._config, False, digest, gather)
        self._passes += 1
        if self._passes == 1:
            self.account = account
            report(account)
        elif (account.flows, account.ignored) != (self.account.flows, self.account.ignored):
            raise InputError("\n".join([*account.refused.values(), CHANGED]))
        return result


def reduced(results: Rdd, merge: Merge[Result]) -> Result:
    while (tasks := results.getNumPartitions()) > _SENT_AT_ONCE:
        groups = -(-tasks // _SENT_AT_ONCE)
        numbered = results.mapPartitionsWithIndex(lambda task, some: ((task, result) for result in some))
        results = numbered.partitionBy(groups, int).mapPartitions(lambda some: [merge([r for _, r in some])])
    return merge(results.collect())


def _united(parts: Iterable[Receipts]) -> Receipts:
    return {key: receipt for receipts in parts for key, receipt in receipts.items()}


def _fold(
    work: Callable[[Flows], Result], merge: Merge[Result], batches: Iterator[tuple[Key, Flows]], receipts: Receipts
) -> Iterator[tuple[Receipts, Result]]:
    yield receipts, merge_all((work(flows) for _, flows in batches), merge)


def _deal(buckets: int, of_task: tuple[Receipts, Tally]) -> Iterator[tuple[int, Any]]:
    """Each item to the bucket of its hash. Every bucket learns the totals, from which the threshold follows."""
    receipts, tally = of_task
    keys, counts = tally.items.keys, tally.items.counts
    hashes = row_hashes(np.arange(len(keys), dtype=np.int32)[None], keys, np.zeros(len(keys), np.uint64))
    bucket_of = (hashes % np.uint64(buckets)).astype(np.int16)
    order = np.argsort(bucket_of, kind="stable")
    for bucket, rows in enumerate(np.split(order, np.searchsorted(bucket_of[order], np.arange(1, buckets)))):
        yield bucket, ({} if bucket else receipts, Tally(Counts(keys[rows], counts[rows]), tally.total, tally.slack))


def _sift(config: Config, dealt: Iterator[tuple[int, tuple[Receipts, Tally]]]) -> Iterator[tuple[Receipts, Tally]]:
    receipts: Receipts = {}

    def tallies() -> Iterator[Tally]:
        for _, (more, tally) in dealt:
            receipts.update(more)
            yield tally

    tally = merge_all(tallies(), Tally.merged)
    floor = least_count(config, tally.total) - tally.slack - 1
    yield receipts, Tally(tally.items.above(floor), tally.total, tally.slack)
