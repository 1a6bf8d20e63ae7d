"""Feeds panes to the baseline, and says when there is enough that is new to judge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from flowminer.detect.assessment import Reason, Suspect, Verdict
from flowminer.detect.baseline import PRESENT, RECENT, Baseline
from flowminer.detect.blocks import block_of, sample_of
from flowminer.detect.comparison import Comparison
from flowminer.detect.findings import Round, Settings, explaining
from flowminer.detect.naming import is_host
from flowminer.detect.reference import Episode, Reference
from flowminer.detect.season import Season
from flowminer.detect.sources import Sources
from flowminer.schema.flows import Measure
from flowminer.schema.patterns import Items
from flowminer.schema.times import DAY, HOUR, MINUTE, SECOND, WEEK
from flowminer.windows.panes import Pane, Source

# Panes are judged once they hold so many rows, or have waited so long: with few new flows there is little to judge.
_DUE = ((200, 0), (60, 30 * SECOND), (0, 60 * SECOND))
# How far back a search looks, and how often. A long stretch changes little in one slide.
_HORIZONS = ((30 * SECOND, 20 * SECOND), (150 * SECOND, 80 * SECOND), (PRESENT, 5 * MINUTE))
_OUTSIZED = 3  # times the usual flows
_LARGEST_BURST = 90.0  # flows; a larger burst is told from a surge by how long it lasts, not by its size
_SEASON_EVERY = 10 * MINUTE
_EPISODES_KEPT, _EPISODES_FOR = 2000, 5 * WEEK
_MISSED_SHARE = 0.03  # of all flows, the least that the thin sample of earlier days can vouch for


@dataclass
class Memory:
    sources: Sources = field(default_factory=Sources)
    baseline: Baseline = field(default_factory=Baseline)
    waiting: list[Pane] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    # The network's burst size in each measure and hour of the last day: an office is an office again in the morning.
    burst_sizes: dict[int, dict[Measure, float]] = field(default_factory=dict)
    latest: int | None = None
    undecided: list[int] = field(default_factory=list)  # horizons in which a suspect only has to last longer
    searched: list[int] = field(default_factory=lambda: [0] * (len(_HORIZONS) + 1))  # when each horizon last was
    shortened: int = 0  # rounds in which the patterns were too many, so that only short ones were tried
    last_shortened: tuple[int, int] | None = None  # when, and to how many items


class Detector:
    def __init__(self, memory: Memory, settings: Settings, learning: int) -> None:
        self.memory, self.settings, self.learning = memory, settings, learning
        self._reference: Reference | None = None

    def configure(self, settings: Settings, learning: int) -> None:
        self.settings, self.learning, self._reference = settings, learning, None

    @property
    def learned(self) -> float:
        baseline = self.memory.baseline
        return min(1.0 if baseline.recent else 0.99, baseline.covered / self.learning)

    def takes(self, pane: Pane) -> bool:
        return self.memory.latest is None or pane.at > self.memory.latest - RECENT

    def add(self, pane: Pane, step: int, has_rates: bool) -> tuple[Comparison, list[Pane]] | None:
        """Returns what is to be judged, if anything, and the panes of its new steps."""
        memory = self.memory
        memory.waiting.append(pane)
        rows, waited = sum(each.rows for each in memory.waiting), abs(pane.at - memory.waiting[0].at) + step
        is_due = any(rows >= least_rows and waited >= least_wait for least_rows, least_wait in _DUE)
        if not is_due and "stamp" not in pane.clocks.values():
            return None
        panes, memory.waiting = memory.waiting, []
        presences = [memory.sources.present(each, step) for each in panes]
        covered = 0
        for each, presence in zip(panes, presences, strict=True):
            ahead = each.at - (memory.latest or each.at)
            covered += min(max(presence.covered.values()) or step, max(ahead, 0) if memory.latest else step)
            memory.latest = max(each.at, memory.latest or each.at)
        samples = [sample_of(each, step) for each in panes]
        if memory.baseline.add(block_of(panes, presences, samples), covered):
            self._reference = None
            self._learn_burst_sizes(pane.at)
        if not memory.baseline.recent:
            return None
        return Comparison(self.reference, max(each.at for each in panes), has_rates, new_steps=len(panes)), panes

    @property
    def reference(self) -> Reference:
        memory = self.memory
        if self._reference is None:
            since = (memory.latest or 0) - 2 * DAY
            recent = [episode for episode in memory.episodes if (episode.end or 1 << 62) > since]
            least = min(self.learning, PRESENT) / SECOND / 3
            self._reference = Reference(memory.baseline.sample, memory.baseline.past_steps, recent, least)
        return self._reference

    def findings(
        self, comparison: Comparison, firing: Sequence[Suspect], active: Sequence[Suspect]
    ) -> Iterator[Verdict]:
        """The incidents that are not among those firing. The flows of the `active` ones are set aside."""
        memory, now = self.memory, comparison.now
        for suspect in active:
            comparison = explaining(comparison, suspect)
        season = cache(lambda: Season(memory.baseline.days, now, memory.episodes))
        judging = Round(
            comparison, self.settings, self.burst_sizes, season, {(each.kind, each.items) for each in firing}
        )
        present, at, searched = comparison.present, comparison.sample.at, 0
        undecided, memory.undecided = memory.undecided, []
        for number, (length, every) in enumerate(_HORIZONS):
            steps = present[(at[present] > now - length) | (present >= len(at) - comparison.new_steps)]
            is_due = abs(now - memory.searched[number]) >= every or number in undecided
            # A pane that is late, or holds far more than usual, is looked at now.
            is_due = is_due or (not number and (now <= memory.searched[0] or _is_outsized(comparison)))
            if is_due and len(steps) > searched:
                memory.searched[number] = max(now, memory.searched[number])
                searched, judging.is_undecided = len(steps), False
                yield from judging.findings(steps)
                memory.undecided += [number] * (judging.is_undecided and not memory.undecided)
        if abs(now - memory.searched[-1]) >= _SEASON_EVERY and comparison.has_rates and memory.baseline.in_season:
            memory.searched[-1] = now
            yield from self._missing(judging, season())
        if judging.held_to:
            memory.shortened, memory.last_shortened = memory.shortened + 1, (now, min(judging.held_to))

    @property
    def shortened_to(self) -> int | None:
        """The most items of a pattern, if a search of the last hour had to limit them."""
        at, length = self.memory.last_shortened or (0, None)
        return length if (self.memory.latest or 0) - at < HOUR else None

    def unlearned(self, comparison: Comparison) -> list[Source]:
        """The sources that deliver but are not judged yet, as they are new or sample at a new rate."""
        sample = comparison.sample
        waiting = sample.sources[~comparison.learned & sample.seconds[comparison.present].any(axis=0)].tolist()
        named = self.memory.sources.named if waiting else {}
        return sorted(named[number] for number in waiting if number in named)

    def remember(self, episode: Episode) -> None:
        if episode in self.memory.episodes:
            return
        recent = (e for e in self.memory.episodes if e.end is None or episode.start - e.end < _EPISODES_FOR)
        self.memory.episodes = [*recent, episode][-_EPISODES_KEPT:]
        self._reference = None

    def close(self, episode: Episode, end: int, accepted: bool, size: float, alerted: bool) -> None:
        episodes = self.memory.episodes
        self.memory.episodes = [
            replace(e, end=end, accepted=accepted, size=size, alerted=alerted) if e == episode else e for e in episodes
        ]
        self._reference = None

    @property
    def burst_sizes(self) -> dict[Measure, float]:
        """Those of the last hour, or of the day's third burstiest if they are larger."""
        hours = list(self.memory.burst_sizes.values())
        latest = hours[-1] if hours else {}
        return {m: max(size, *sorted(hour.get(m, 0) for hour in hours)[-3:][:1]) for m, size in latest.items()}

    def _learn_burst_sizes(self, now: int) -> None:
        sizes = {measure: self.reference.burst_size(measure) for measure in self.memory.baseline.sample.measures}
        sizes["flows"] = min(sizes["flows"], _LARGEST_BURST)
        others = [(hour, known) for hour, known in self.memory.burst_sizes.items() if hour != now // HOUR]
        self.memory.burst_sizes = dict([*others[-23:], (now // HOUR, sizes)])

    def _missing(self, judging: Round, season: Season) -> Iterator[Verdict]:
        """What failed while it was idle has no drop to show. Only days like this one tell that it is missing."""
        comparison, days = judging.comparison, self.memory.baseline.days
        sample, present = comparison.sample, comparison.present
        seconds = comparison.seconds()[present].max(axis=1).sum()
        alike = season.days_like(comparison.totals("flows")[0][present].sum() / max(seconds, 1))
        if not alike.any():
            return
        then, now = season.rows_of(alike), sample.rows_in(present)
        lines = [line for column, line in days.columns.items() if column.field in self.settings.encoding.fields]
        shares_then = days.item_sums(np.array(lines, np.intp), then, days["flows"][then]) / days["flows"][then].sum()
        shares_now = (
            sample.item_sums(np.arange(len(sample.columns)), now, sample["flows"][now]) / sample["flows"][now].sum()
        )
        codes = np.flatnonzero(shares_then >= _MISSED_SHARE)
        factor = self.settings.sensitivity("drop", None).factor
        scores = shares_then[codes] - factor * shares_now[sample.table.find(days.table.keys[codes])]
        for items in sorted(
            (days.named([code]) for code in codes[scores >= max(0.95 * scores.max(initial=0), _MISSED_SHARE)]),
            key=_narrowest_first,
        )[:1]:
            if not any(kind == "drop" for kind, _ in judging.known):
                verdict = judging.verdict(Suspect("drop", "flows", items, usual_share=season.least_share(items, alike)))
                if verdict.reason is Reason.INCIDENT:
                    yield verdict


def _is_outsized(comparison: Comparison) -> bool:
    total, rates = comparison.totals("flows")
    return bool(total[-1] > _OUTSIZED * comparison.seconds()[-1] @ rates)


def _narrowest_first(items: Items) -> tuple[bool, Items]:
    return not is_host(items[0]), items
