"""Tallying flows and projecting them onto the frequent items, with as little of the input read twice as may be."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import chain

import numpy as np

from flowminer.batch import datasets
from flowminer.batch.datasets import Dataset, Merger, StoredFlows, merge_all
from flowminer.config import Config
from flowminer.projection.catalog import Catalog
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.schema.flows import Flows
from flowminer.schema.values import Values
from flowminer.threads import spread

# Of the support. A draft takes in the items from the first share up, and is replaced once it lacks one of the second.
_DRAFTED, _DUE = Fraction(1, 2), Fraction(3, 4)
_LEAST_SUPPORT = Fraction(1, 10_000)  # below it, too many items are near the threshold for a draft to last
_FLOWS_PER_CHECK = 1_000_000  # a check costs as much as some thousand flows


def tally_and_project(dataset: Dataset, config: Config) -> tuple[Catalog, Counts]:
    """A catalog with every frequent item, and all the flows projected onto it."""
    if isinstance(dataset, StoredFlows) and config.support >= _LEAST_SUPPORT:
        return _OnePass(dataset, config).run()
    error = tally_error(config.support)
    fold = getattr(dataset, "tally", dataset.fold)  # a cluster has its own, which keeps rare items from the driver
    tally = fold(partial(Tally.of, encoding=config.encoding, error=error), partial(Tally.merged, error=error))
    catalog = _catalog(tally, config)
    return catalog, dataset.fold(catalog.project, Counts.merged)


def _catalog(tally: Tally, config: Config) -> Catalog:
    return Catalog(tally.candidates(config.least_count(tally.total)), config.encoding, tally.texts)


@dataclass
class _Draft:
    """A catalog made from the flows so far, and the next flows projected onto it."""

    catalog: Catalog
    first: int  # how many flows come before those
    rows: Merger[Counts] = field(default_factory=lambda: Merger(Counts.merged))

    def has(self, items: Values) -> bool:
        return bool((self.catalog.find(items) >= 0).all())


class _OnePass:
    """Flows are held until the tally is complete. If they take too much room, they are projected as they come
    instead, onto a draft of the catalog with every item that is anywhere near frequent so far.

    A draft that has all the items of the final catalog has lost nothing that counts. Each draft has the items of the
    one before, so those that fall short are the first ones, and only the start of the input is read again.
    """

    def __init__(self, dataset: StoredFlows, config: Config) -> None:
        self._dataset, self._config, self._error = dataset, config, tally_error(config.support)
        self._held: list[Flows] = []
        self._drafts: list[_Draft] = []
        self._count = 0  # of the flows so far

    def run(self) -> tuple[Catalog, Counts]:
        catalog = _catalog(self._scan(), self._config)
        good = [draft for draft in self._drafts if draft.has(catalog.items)]
        again = 0 if not self._drafts else good[0].first if good else self._count
        parts = chain(
            spread(catalog.project, self._held),
            (catalog.project(draft.catalog.flows(draft.rows.result())) for draft in good),
            self._reread(catalog, again) if again else (),
        )
        return catalog, merge_all(parts, Counts.merged)

    def _scan(self) -> Tally:
        tallies = Merger[Tally](partial(Tally.merged, error=self._error))
        size = checked = 0
        for flows, (tally, draft, rows) in self._dataset.scan(self._work):
            tallies.add(tally)
            self._count += len(flows)
            if self._drafts:
                latest = self._drafts[-1]  # the threads run ahead, and may have had an older one
                latest.rows.add(rows if rows is not None and draft is latest else latest.catalog.project(flows))
            else:
                self._held.append(flows)
                size += flows.nbytes
            if size > datasets.KEPT_BYTES and (not self._drafts or self._count >= checked + _FLOWS_PER_CHECK):
                self._redraft(tallies.result())
                checked = self._count
        return tallies.result()

    def _work(self, flows: Flows) -> tuple[Tally, _Draft | None, Counts | None]:
        draft = self._drafts[-1] if self._drafts else None
        rows = None if draft is None else draft.catalog.project(flows)
        return Tally.of(flows, self._config.encoding, self._error), draft, rows

    def _redraft(self, tally: Tally) -> None:
        def above(share: Fraction) -> Values:
            return tally.candidates(max(1, math.ceil(share * self._config.support * tally.total)))

        if not self._drafts:
            draft = _Draft(Catalog(above(_DRAFTED), self._config.encoding, tally.texts), 0)
            self._drafts.append(draft)
            for rows in spread(draft.catalog.project, self._held):
                draft.rows.add(rows)
            self._held.clear()
        elif not self._drafts[-1].has(above(_DUE)):
            old = self._drafts[-1].catalog
            items = np.concatenate([old.items, above(_DRAFTED)])
            self._drafts.append(_Draft(Catalog(items, self._config.encoding, old.texts, tally.texts), self._count))

    def _reread(self, catalog: Catalog, count: int) -> Iterator[Counts]:
        """The first so many flows. A pass that goes to the end checks for itself that the input has not changed."""
        is_whole = count == self._count
        for flows, rows in self._dataset.scan(catalog.project):
            yield rows if len(flows) <= count else catalog.project(flows.take(slice(max(count, 0))))
            count -= len(flows)
            if count <= 0 and not is_whole:
                return
