"""Panes that stay on the executors. The driver has their totals, and asks for whatever else the engine wants.

A job takes far longer than a slide. So panes come in rounds, a request for one pane is made of all the rest of its
round too, and what one round was asked comes unasked with the next.
"""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from flowminer.batch.spark.dataset import with_items
from flowminer.batch.spark.session import Rdd, plain_failures
from flowminer.engine.engine import Engine
from flowminer.mining.transactions import needed
from flowminer.projection.catalog import Catalog
from flowminer.projection.projector import error_for, total_within
from flowminer.projection.tally import Counts, Tally
from flowminer.schema.columns import join
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.patterns import as_values
from flowminer.windows.panes import Clock, Pane, Summary

FIRST_ROUND_PANES, ROUND_PANES = 16, 1024  # the first round shows what the engine asks, and how large that is
_ROUND_BYTES = 128 << 20  # well within the 1 GB that Spark lets a job return
_LEAST_AHEAD_PANES, _MOST_AHEAD_ROWS = 8, 2_000_000  # that are fetched whole in one job

Make: TypeAlias = Callable[[Container[int], Iterator[Any]], Iterator[tuple[int, Pane]]]  # some panes of a shard


class Request(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()


class _Address(NamedTuple):
    key: int
    series: frozenset[str] | None = None  # where the window keeps only some


@dataclass(frozen=True, eq=False, kw_only=True)
class RemotePane(Pane):
    """It has no `parts`: all that needs rows goes through `owner`."""

    is_projected = True
    owner: RemotePanes
    address: _Address
    series: Mapping[str, tuple[Clock, int]]  # the clock of each, and its rows that thinning has kept
    answers: dict[Request, Any] = field(default_factory=dict, init=False)
    _subsets: dict[frozenset[str], RemotePane] = field(default_factory=dict, init=False)

    @property
    def kept(self) -> int:
        return sum(kept for _, kept in self.series.values())

    @property
    def clocks(self) -> dict[str, Clock]:
        return {name: clock for name, (clock, _) in self.series.items()}

    def only(self, series: Collection[str]) -> Pane:
        """The same pane each time, so that it has what was fetched ahead for it."""
        if (names := frozenset(self.series.keys() & series)) == self.series.keys():
            return self
        if names not in self._subsets:
            totals, own = super().only(names).totals, {name: of for name, of in self.series.items() if name in names}
            self._subsets[names] = replace(self, totals=totals, address=_Address(self.address.key, names), series=own)
        return self._subsets[names]

    def derived(self, summary: Callable[..., Summary], *arguments: Any) -> Summary:
        found: Summary = self.owner.derived(self, Request(summary, arguments))
        return found

    def minable(self, span: int) -> Flows:
        return self.owner.projected(self, span)

    def flows(self) -> Flows:
        return self.owner.whole(self)


class RemotePanes:
    def __init__(self, shards: Rdd, shard_of: Callable[[int], int], make: Make, engine: Engine) -> None:
        self._shards, self._shard_of, self._make, self._engine = shards, shard_of, make, engine
        self._members: dict[RemotePane, int] = {}  # of this round's windows, with the `at` of the last that has each
        self._asked: set[Request] = set()  # in this round
        self._catalog: Catalog | None = None
        self._bytes = 0  # that this round's summaries came to
        self._ahead, self._last_fetched = _LEAST_AHEAD_PANES, -1

    def in_order(self, keys: Sequence[int]) -> Iterator[Pane]:
        done, count = 0, FIRST_ROUND_PANES
        while done < len(keys):
            panes = self._start_round(keys[done : done + count])[::-1]
            while panes:  # a pane that has left the window must be held nowhere, as it may have all its rows
                pane = panes.pop()
                self._members = {member: last for member, last in self._members.items() if last >= pane.at}
                yield pane
            done, count = done + count, max(1, min(ROUND_PANES, count * _ROUND_BYTES // self._bytes))

    def derived(self, pane: RemotePane, request: Request) -> Any:
        self._asked.add(request)
        return self._summary(pane, request)

    def projected(self, pane: RemotePane, span: int) -> Flows:
        flows: Flows = self._summary(pane, Request(_projected, (self._catalog, span)))
        return flows

    def whole(self, pane: RemotePane) -> Flows:
        """For an incident's evidence. While it lasts, each job brings more panes than the one before."""
        if (request := Request(Pane.flows)) not in pane.answers:
            lacking = [each for each in self._members if request not in each.answers and each is not pane]
            continues = any(each.address.key == self._last_fetched for each in self._members)
            self._ahead = min(2 * self._ahead, ROUND_PANES) if continues else _LEAST_AHEAD_PANES
            rows = np.cumsum([each.kept for each in lacking[: self._ahead]])
            panes = [pane, *lacking[: np.searchsorted(rows, _MOST_AHEAD_ROWS)]]
            self._fetch(panes, request)
            self._last_fetched = panes[-1].address.key
        flows: Flows = pane.answers[request]
        return flows

    def _start_round(self, keys: Sequence[int]) -> list[RemotePane]:
        requests, panes = list(self._asked), []
        found, self._bytes = self._run([_Address(key) for key in keys], [Request(_head), *requests])
        self._asked = set()
        for address, ((head, series), *answers) in sorted(found.items()):
            panes.append(RemotePane(**vars(head), owner=self, address=address, series=series))
            panes[-1].answers.update(zip(requests, answers, strict=True))
        window, longest, self._members = self._engine.state.window, 1, {}
        assert window is not None
        for pane in panes:
            window = window.slid([pane])
            self._members |= {member: pane.at for member in window.panes if isinstance(member, RemotePane)}
            longest = max(longest, len(window.panes))
        self._catalog = self._catalog_for(window.span, longest)
        return panes

    def _catalog_for(self, span: int, longest: int) -> Catalog:
        """The items that may be frequent in this round's windows, and those of the patterns that are followed.

        An item that reaches a support in a window does so in one of its panes. One that reaches a count does not, but
        some pane has its part of that count, as no window has more than `longest` panes.
        """
        config, frequent = self._engine.config, self._engine.frequent
        support, encoding = frequent.lowest_support, config.watch_encoding
        least = 1 if support else config.min_count or 1
        in_pane = -(-least // longest)
        tallies = [member.derived(_frequent, encoding, span, support, in_pane) for member in self._members]
        # Where the panes have left nothing out, an item must reach the count in all of them together.
        items = Counts.merged([tally.items for tally in tallies]).above(least - 1 if in_pane == 1 else 0)
        followed = as_values(item for pattern in frequent.patterns for item in pattern)
        return Catalog(np.concatenate([items.keys, followed]), encoding, *(tally.texts for tally in tallies))

    def _summary(self, pane: RemotePane, request: Request) -> Any:
        if request not in pane.answers:
            self._bytes += self._fetch(
                [pane, *(each for each in self._members if request not in each.answers)], request
            )
        return pane.answers[request]

    def _fetch(self, panes: Sequence[RemotePane], request: Request) -> int:
        found, size = self._run({pane.address for pane in panes}, [request])
        for pane in panes:
            (pane.answers[request],) = found[pane.address]
        return size

    def _run(self, addresses: Collection[_Address], requests: Sequence[Request]) -> tuple[dict[_Address, Any], int]:
        """Each pane's answers, and how many bytes they all came to."""
        task = partial(_answer, self._make, addresses, requests)
        shards = sorted({self._shard_of(address.key) for address in addresses})
        with plain_failures():
            pickled = self._shards.context.runJob(self._shards, task, shards)
        return dict(map(pickle.loads, pickled)), sum(map(len, pickled))


def _answer(
    make: Make, addresses: Collection[_Address], requests: Sequence[Request], shard: Iterator[Any]
) -> Iterator[bytes]:
    of_key: dict[int, list[_Address]] = {}
    for address in addresses:
        of_key.setdefault(address.key, []).append(address)
    for key, whole in make(of_key, shard):
        for address in of_key[key]:
            pane = whole if address.series is None else whole.only(address.series)
            yield pickle.dumps((address, [function(pane, *arguments) for function, arguments in requests]))


def _head(pane: Pane) -> tuple[Pane, dict[str, tuple[Clock, int]]]:
    kept: Counter[str] = Counter()
    for part in pane.parts:
        kept[part.series] += len(part.flows)
    return replace(pane, parts=()), {name: (clock, kept[name]) for name, clock in pane.clocks.items()}


def _frequent(pane: Pane, encoding: Encoding, span: int, support: Fraction, count: int) -> Tally:
    """The items that reach both the support and the count in this pane, and a few that nearly do."""
    flows, least = pane.minable(span), max(count, needed(support, total_within(pane, encoding.weight, span)))
    tally = Tally.of(flows, encoding, error_for(least, flows.total(encoding.weight)))
    return with_items(tally, tally.items.above(least - tally.slack - 1))


def _projected(pane: Pane, catalog: Catalog, span: int) -> Flows:
    """With a table of its own, since the catalog's has the items of the whole round."""
    return join([catalog.flows(catalog.project(pane.minable(span)))])
