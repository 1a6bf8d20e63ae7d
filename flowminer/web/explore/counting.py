"""Counting some rows of the history exactly, in bounded memory and time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from flowminer.errors import FlowminerError
from flowminer.mining.miner import mine_affordably
from flowminer.mining.transactions import needed
from flowminer.projection.catalog import Catalog
from flowminer.projection.groups import Groups
from flowminer.projection.projection import Projection
from flowminer.projection.tally import Counts, Tally, tally_error
from flowminer.projection.timeline import Timeline
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import Field
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.patterns import as_pattern, items_of
from flowminer.store.history.reader import Selection, Snapshot
from flowminer.threads import Result
from flowminer.windows.copies import counted_once

MOST_SECONDS = 25.0
SUPPORT, MOST_PATTERNS = Fraction(1, 20), 20
_PACE_SECONDS = 2.0  # of reading, after which its pace tells whether it will end in time
_HELD_VALUES = 3_000_000  # groups times fields, in memory at once
_VALUES_A_TEXT = 5  # a long text takes about as much memory
_DRAFT_ROWS, _DRAFT_READ = 50_000, 1e6  # selected and read, at most, to tell which items may be frequent

By = tuple[Field, ...]


class TooSlowError(FlowminerError):
    pass


@dataclass(frozen=True)
class Row:
    pattern: dict[str, str]
    count: int
    support: float


@dataclass(frozen=True)
class Ranking:
    rows: list[Row]
    groups: int  # with those that are not listed
    longest: int | None = None  # the fields that patterns were held to, where there were too many


class Counted(NamedTuple):
    total: int
    rankings: dict[By, Ranking]
    patterns: Ranking | None


class _Share(NamedTuple):
    """One of some parts of the groups by some fields."""

    by: By
    part: int = 0
    parts: int = 1

    def divided(self, count: int) -> list[_Share]:
        return [_Share(self.by, self.part + number * self.parts, self.parts * count) for number in range(count)]


class _Rankings:
    """Groups that outgrow their room are given up, to be counted in later passes, a share at a time."""

    def __init__(self, most: Mapping[By, int]) -> None:
        self._most = most
        self.counting: dict[_Share, list[Groups]] = {_Share(by): [] for by in most}
        self.waiting: list[_Share] = []
        self._leading: dict[By, list[Groups]] = {by: [] for by in most}
        self._groups = dict.fromkeys(most, 0)

    def add(self, batch: Mapping[_Share, Groups], read: float) -> None:
        """`read` says how far the pass has come, from 0 to 1."""
        for share, held in self.counting.items():
            held.append(batch[share])
            if sum(map(len, held[1:])) > max(len(held[0]), _HELD_VALUES // 8 // len(self.counting)):
                held[:] = [Groups.merged(held)]
        sizes = {
            share: len(held[0]) * len(share.by) + _VALUES_A_TEXT * len(held[0].texts)
            for share, held in self.counting.items()
        }
        if sum(sizes.values()) > _HELD_VALUES:
            largest = max(sizes, key=sizes.__getitem__)
            self.counting = {share: held for share, held in self.counting.items() if share != largest}
            self.waiting += largest.divided(math.ceil(sizes[largest] / read / _HELD_VALUES))

    def next_pass(self) -> _Share | None:
        for share, held in self.counting.items():
            groups = Groups.merged(held)
            self._groups[share.by] += len(groups)
            self._leading[share.by].append(groups.leading(self._most[share.by]))
        self.counting = {self.waiting.pop(): []} if self.waiting else {}
        return next(iter(self.counting), None)

    def of(self, by: By, total: int) -> Ranking:
        groups = Groups.merged(self._leading[by])
        values, counts = groups.largest(self._most[by])
        items = items_of(values, by, groups.texts)
        patterns = (as_pattern(items[start : start + len(by)]) for start in range(0, len(items), len(by)))
        rows = [Row(pattern, count, count / total) for pattern, count in zip(patterns, counts, strict=True)]
        return Ranking(rows, self._groups[by])


class Counting:
    def __init__(self, snapshot: Snapshot, deadline: float) -> None:
        """Work that will not end by the `deadline` raises TooSlowError as soon as its pace shows that."""
        self._snapshot, self._deadline = snapshot, deadline

    def fill(self, timeline: Timeline, selection: Selection) -> None:
        for _, flows in self._scan(selection, counted_once):
            timeline.add(flows)

    def count(
        self, selection: Selection, weight: Measure, most: Mapping[By, int], timeline: Timeline | None
    ) -> Counted:
        """So many of the largest groups by each choice of fields. With a timeline to fill, the patterns too, which
        count each copy of a connection as `mine` does."""
        encoding, rankings = Encoding(selection.fields, weight=weight), _Rankings(most)
        draft = None if timeline is None else self._draft(selection, encoding)

        def groups_of(flows: Flows) -> dict[_Share, Groups]:
            return {
                share: Groups.of(flows, Encoding(share.by, weight=weight), share.part, share.parts)
                for share in rankings.counting
            }

        def work(flows: Flows) -> tuple[dict[_Share, Groups], Flows, tuple[Tally, Counts] | None]:
            mined = None if draft is None else (_tally(flows, encoding), draft.project(flows))
            return groups_of(flows), counted_once(flows), mined

        total, tallies, projected = 0, list[Tally](), list[Counts]()
        for read, (groups, once, mined) in self._scan(selection, work):
            total += once.total(weight)
            rankings.add(groups, read)
            if timeline is not None and mined is not None:
                timeline.add(once)
                tallies.append(mined[0])
                projected = _with(projected, mined[1])
        while share := rankings.next_pass():
            narrow = replace(selection, fields=share.by, numbers=(weight,), times=False)
            for read, groups in self._scan(narrow, groups_of, later=len(rankings.waiting)):
                rankings.add(groups, read)
                if not rankings.counting:
                    break
        patterns = None if draft is None else self._patterns(selection, Tally.merged(tallies), draft, projected)
        return Counted(total, {by: rankings.of(by, total) for by in most}, patterns)

    def _draft(self, selection: Selection, encoding: Encoding) -> Catalog:
        """The items that a sample shows to be anywhere near frequent. They nearly always spare a second pass."""
        rows = _DRAFT_ROWS / max(self._snapshot.share_selected(selection), _DRAFT_ROWS / _DRAFT_READ)
        sample = min(selection, self._snapshot.within(selection, rows), key=self._snapshot.rows_read)
        tally = Tally.merged([each for _, each in self._scan(sample, lambda flows: _tally(flows, encoding))])
        return Catalog(tally.candidates(needed(SUPPORT / 2, tally.total)), encoding, tally.texts)

    def _patterns(self, selection: Selection, tally: Tally, catalog: Catalog, projected: list[Counts]) -> Ranking:
        if not tally.total:
            return Ranking([], 0)
        least = needed(SUPPORT, tally.total)
        if (catalog.find(wanted := tally.candidates(least)) < 0).any():
            catalog, projected = Catalog(wanted, catalog.encoding, tally.texts), []
            for _, rows in self._scan(selection, catalog.project):
                projected = _with(projected, rows)
        projection = Projection.onto(catalog, Counts.merged(projected))
        sets, longest = mine_affordably(projection.transactions, least, "maximal", projection.hierarchy)
        largest = projection.largest(sets, MOST_PATTERNS)
        return Ranking([Row(as_pattern(items), n, n / tally.total) for items, n in largest], len(sets), longest)

    def _scan(
        self, selection: Selection, work: Callable[[Flows], Result], later: int = 0
    ) -> Iterator[tuple[float, Result]]:
        """How far the pass has come, from 0 to 1, and each batch's result. `later` passes as long are to follow."""
        all_rows, rows, first = self._snapshot.rows_read(selection), 0, None
        for more, result in self._snapshot.scan(selection, work):
            rows, now = rows + more, time.monotonic()
            first = first or (rows, now)  # the first batch may have waited for the compiler
            pace = (now - first[1]) / max(rows - first[0], 1) if now - first[1] > _PACE_SECONDS / (1 + later) else 0
            if now + pace * ((1 + later) * all_rows - rows) > self._deadline:
                raise TooSlowError(
                    f"the query would take over {MOST_SECONDS:.0f} s, which is the limit; choose a shorter time, "
                    "or use `flowminer top`, which has none"
                )
            yield max(rows, 1) / max(all_rows, 1), result


def _tally(flows: Flows, encoding: Encoding) -> Tally:
    return Tally.of(flows, encoding, tally_error(SUPPORT))


def _with(held: Sequence[Counts], more: Counts) -> list[Counts]:
    """Merged whenever the later ones have outgrown the first."""
    parts = [*held, more]
    return [Counts.merged(parts)] if sum(len(part.keys) for part in parts[1:]) > 4 * len(parts[0].keys) else parts
