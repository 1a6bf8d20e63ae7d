"""From scored candidates to the pattern that an operator would write: the same one each time for the same fault."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from flowminer.detect.assessment import Suspect
from flowminer.detect.naming import asks, holds, is_host, is_narrow, most_specific, replies, share_a_host
from flowminer.detect.reference import Reference
from flowminer.detect.sample import Mask, Rows
from flowminer.detect.search import NEARLY_ALL, Scored
from flowminer.schema.fields import DEFAULT, EXPORTER, field_named
from flowminer.schema.filters import ADDRESS_BITS, Range
from flowminer.schema.patterns import Item, Items
from flowminer.schema.values import LENGTH_SHIFT, form_of, prefix_length_of, value_text

# A narrower pattern that keeps so much of the best score is the better name: if it names somebody, or at all.
_AS_GOOD, _JUST_AS_GOOD = 0.9, 0.99
_MOST_CONSIDERED = 200
_CLEARLY_BETTER = 1.1  # a prefix of an unusual length must score so many times that of the usual one
_MOSTLY, _STRAY = 0.8, 0.01  # of a pattern's score: what two hosts that account for it have, and what they leave
_ANSWERED = 0.6


class Choice:
    def __init__(self, reference: Reference, scored: Scored, networks: Sequence[Range] = ()) -> None:
        """`networks` are those that have names."""
        self._reference, self._sample, self._scored, self._networks = reference, reference.sample, scored, networks

    def best(self, polished: bool = True) -> Suspect:
        """Polishing takes longer, and is for a suspect that is about to page."""
        candidates, scores = self._scored.candidates, self._scored.scores
        near = np.flatnonzero(scores >= scores.max() - (1 - _AS_GOOD) * abs(scores.max()))
        near = near[np.argsort(-scores[near], kind="stable")[: _MOST_CONSIDERED if polished else 8]]
        named = {candidates.items(index): round(float(scores[index]), 6) for index in near.tolist()}
        best = max(named, key=lambda items: (named[items], sum(map(is_host, items)), items))
        ends = {item.field for item in best if is_narrow(item)}

        def merit(items: Items) -> tuple[int, int, float, Items]:
            # A second host must cost nothing. A host comes with its prefix, so counts more than the prefix alone.
            is_free = named[items] >= _JUST_AS_GOOD * named[best]
            hosts = sum(is_narrow(item) and (is_free or not ends or item.field in ends) for item in items)
            return hosts, len(items) * is_free, named[items], items

        items = most_specific(max((items for items in named if set(best) <= set(items)), key=merit))
        if polished and self._scored.suspect.kind != "drop" and not any(map(is_narrow, items)):
            items = self._one_of_two(items, named[best])
        return self.named(items) if polished else self._turned(self._without_needless(items))

    def _one_of_two(self, items: Items, score: float) -> Items:
        """A port or an exporter gains all that passes through it. If two hosts account for that, each is a cause."""
        candidates, scores = self._scored.candidates, self._scored.scores
        parts = np.flatnonzero((scores >= score / 5) & (scores < score))
        best_of: dict[Item, tuple[float, Items]] = {}
        for index in parts[np.argsort(-scores[parts], kind="stable")[:_MOST_CONSIDERED]].tolist():
            part = most_specific(candidates.items(index))
            for host in filter(is_narrow, part if holds(items, part) else ()):
                best_of.setdefault(host, (float(scores[index]), part))
        for (one, (first, part)), (other, (second, _)) in combinations(best_of.items(), 2):
            if one.field == other.field and first + second >= _MOSTLY * score and not share_a_host((one,), (other,)):
                masks = zip(*map(self._masks, (items, (one,), (other,))), strict=True)
                if self._scored.score(*(whole & ~ours & ~theirs for whole, ours, theirs in masks)) <= _STRAY * score:
                    return part
        return items

    def named(self, items: Items) -> Suspect:
        for item in items:
            if prefix_length_of(item.tag):
                rest = tuple(other for other in items if other != item)
                items = tuple(sorted((*rest, self._fitted(item, rest))))
        return self._turned(self._without_needless(items))

    def score(self, items: Items) -> float:
        return self._scored.score(*self._masks(items))

    def _masks(self, items: Items) -> tuple[Mask, Mask]:
        return self._sample.mask(items, self._scored.now), self._sample.mask(items, self._scored.pool)

    def _without_needless(self, items: Items) -> Items:
        """An item that nearly every flow has says nothing, unless it is a host. An extra field, and a second exporter,
        must narrow the pattern."""
        score = self.score(items)
        for item in sorted(items, key=lambda item: (is_narrow(item), field_named(item.field) in DEFAULT)):
            rest = tuple(other for other in items if other != item)
            if is_host(item) and (rest or self._scored.suspect.kind != "slow"):
                continue
            is_vacuous = self._reference.usual_share((item,)) >= NEARLY_ALL
            is_extra = bool(rest) and (field_named(item.field) not in DEFAULT or item.field == EXPORTER.name)
            if (is_vacuous or is_extra) and self.score(rest) >= score - (0.1 if is_vacuous else 0.02) * abs(score):
                items = rest
        return items

    def _fitted(self, item: Item, rest: Items) -> Item:
        """The prefix of the length that fits, around the same addresses."""
        sample, scored, field = self._sample, self._scored, field_named(item.field)
        in_now, in_pool = self._masks(rest)
        bits, length = ADDRESS_BITS[form_of(item.tag)], prefix_length_of(item.tag)
        word, word_bits = (2, 32) if bits == 32 else (1, 64)
        rows = scored.pool if scored.suspect.kind == "drop" else scored.now
        inside = rows[sample.mask((*rest, item), rows)]
        if not len(inside):
            return item
        centre = np.sort(sample.table.keys[sample.column(field)[inside], word])[len(inside) // 2]

        def shared_bits(rows: Rows) -> Rows:
            values = sample.table.keys[sample.column(field)[rows]]
            shared = word_bits - np.frexp((values[:, word] ^ centre).astype(np.float64))[1]
            return np.where(values[:, 0] & np.uint64(255) == form_of(item.tag), shared, -1)

        now, pool = shared_bits(scored.now), shared_bits(scored.pool)
        lengths = range(word_bits // 4, word_bits - 1)
        scores = {n: scored.score(in_now & (now >= n), in_pool & (pool >= n)) for n in lengths}

        def prefix(n: int) -> Item:
            start = int(centre) >> word_bits - n << word_bits - n
            value = (item.tag & ~(255 << LENGTH_SHIFT) | n << LENGTH_SHIFT, *((0, start) if bits == 32 else (start, 0)))
            return Item(*value, item.field, value_text(value, {}))

        best = max(scores.values())
        good = [n for n in lengths if scores[n] >= _JUST_AS_GOOD * best > 0]
        sizes = {(network.first, network.last - network.first + 1) for network in self._networks}
        if named := [n for n in good if (prefix(n).high << 64 | prefix(n).low, 1 << bits - n) in sizes]:
            return prefix(named[-1])
        return prefix(good[-1]) if good and best >= _CLEARLY_BETTER * self.score((*rest, item)) and length else item

    def _turned(self, items: Items) -> Suspect:
        """Traffic that is answered is named in the direction of its requests."""
        suspect, back = self._scored.suspect, replies(items)
        if back is None:
            return replace(suspect, items=items)
        rows = self._scored.pool if suspect.kind == "drop" else self._scored.now
        answered = bool(self._sample.mask(back, rows).sum() >= _ANSWERED * self._sample.mask(items, rows).sum())
        turn = answered and suspect.kind != "slow" and suspect.measure == "flows" and asks(back) and not asks(items)
        return replace(suspect, items=back if turn else items, answered=answered)
