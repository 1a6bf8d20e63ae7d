"""Frequent alerts: the window's maximal patterns, steadied so that the feed stays readable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, lru_cache

from flowminer.alerts.ledger import Ledger, alert_id, draft, support_of
from flowminer.alerts.model import Alert, Span, is_incident, rounded
from flowminer.alerts.watches import Threshold, Watches
from flowminer.config import SEVERITIES, Config, Severity
from flowminer.mining.transactions import Itemsets, needed
from flowminer.projection.projection import Projection
from flowminer.schema.encoding import DEPTHS, Encoding
from flowminer.schema.patterns import Items, as_pattern, as_values, pattern_text, percent

LEAST_COUNT = 20  # unless min_count is set
FIRE_AFTER = 3  # slides
RESOLVE_BELOW, RESOLVE_AFTER = 0.5, 6  # of the threshold, for so many slides
MOST_TRACKED = 500  # of each severity


@dataclass
class Tracked:
    items: Items
    severity: Severity
    support: tuple[int, int]  # the fraction that it must keep
    slides: int = 0  # frequent in a row, until it fires; after that, low in a row
    firing: bool = False


@lru_cache(maxsize=4 * MOST_TRACKED)
def _implied(items: Items) -> frozenset[tuple[int, ...]]:
    """The values of a pattern's items, and of the prefixes that hold them."""
    values = (Encoding(exact=not depth).items(as_values(items), depth).tolist() for depth in range(DEPTHS))
    return frozenset(tuple(value) for some in values for value in some if value[0])


@lru_cache(maxsize=4 * MOST_TRACKED)
def _pattern(items: Items) -> dict[str, str]:
    return as_pattern(items)


@lru_cache(maxsize=4 * MOST_TRACKED)
def _id_and_text(items: Items) -> tuple[str, str]:
    return alert_id("frequent", _pattern(items)), pattern_text(_pattern(items))


def _is_nested(items: Items, peers: Sequence[frozenset[tuple[int, ...]]]) -> bool:
    """Whether it is a subset or a superset of one of them."""
    own = _implied(items)
    return any(map(own.__ge__, peers)) or any(map(own.__le__, peers))


@dataclass
class FrequentState:
    started: bool = False
    tracked: list[Tracked] = field(default_factory=list)


class FrequentAlerts:
    def __init__(self, state: FrequentState, config: Config, ledger: Ledger, watches: Watches) -> None:
        self.state, self.config, self._ledger, self._watches = state, config, ledger, watches
        self._tracked = {tracked.items: tracked for tracked in state.tracked}

    @property
    def lowest_support(self) -> Fraction:
        return min(
            [self.config.support, *(watch.min_support for watch in self.config.share_watches if watch.min_support)]
        )

    @property
    def patterns(self) -> list[Items]:
        return list(self._tracked)

    def threshold(self, support: Fraction, total: int) -> int:
        return max(needed(support, total), self.config.min_count or LEAST_COUNT)

    def observe(self, projection: Projection, maximal: Itemsets, total: int, window: Span) -> None:
        """Take a slide's window and its maximal patterns."""
        for items, severity, support in self._candidates(projection, maximal, total):
            known = self._tracked.get(items)
            if known is None or SEVERITIES.index(severity) > SEVERITIES.index(known.severity):
                if known is not None and known.firing:  # to a receiver, another severity is another alert
                    self._resolve(items, projection.counts([items])[0], window, recovered=False)
                self._tracked[items] = Tracked(items, severity, support.as_integer_ratio())
        counted = zip(self._tracked.values(), projection.counts(self.patterns), strict=True)
        threshold_of = cache(lambda support: self.threshold(Fraction(*support), total))
        for tracked, count in sorted(counted, key=lambda each: (not each[0].firing, -each[1], each[0].items)):
            items, threshold = tracked.items, threshold_of(tracked.support)
            if tracked.firing:
                is_low = count < RESOLVE_BELOW * threshold or not self._wanted(tracked)
                tracked.slides = tracked.slides + 1 if is_low else 0
                if tracked.slides < RESOLVE_AFTER:
                    self._update(items, count, window)
                    continue
                self._resolve(items, count, window, recovered=True)
            elif count >= threshold and self._has_room(items):
                tracked.slides += 1
                if tracked.slides >= FIRE_AFTER or not self.state.started:
                    tracked.firing, tracked.slides = True, 0
                    self._ledger.fire(self._draft(items, count, window))
                continue
            del self._tracked[items]
        self.state.tracked = list(self._tracked.values())
        self.state.started = self.state.started or total >= self.threshold(self.lowest_support, total)

    def _candidates(
        self, projection: Projection, maximal: Itemsets, total: int
    ) -> Iterator[tuple[Items, Severity, Fraction]]:
        mined = {self.config.least_count(total): maximal}

        def at(support: Fraction) -> Itemsets:
            threshold = self.threshold(support, total)
            if threshold not in mined:
                mined[threshold] = projection.mine(threshold)
            return mined[threshold]

        def hopeful(support: Fraction, severity: Severity, most: int) -> list[Items]:
            # Most patterns, on most slides, are variants of one that fires and cannot resolve yet.
            staying = self._peers(severity, low_for=RESOLVE_AFTER - 2)
            found = projection.largest(at(support), most)
            return [items for items, _ in found if not _is_nested(items, staying) or items in self._tracked]

        for watch in sorted(self.config.share_watches, key=lambda watch: -SEVERITIES.index(watch.severity)):
            support = watch.min_support or self.config.support
            for items in hopeful(support, watch.severity, 20 * MOST_TRACKED):
                if watch.match.covers(_pattern(items)):
                    yield items, watch.severity, support
        for items in hopeful(self.config.support, "info", MOST_TRACKED):
            yield items, "info", self.config.support

    def _wanted(self, tracked: Tracked) -> bool:
        """Whether the settings, which may have been reloaded, still ask for this alert."""
        supports = [self.config.support] if tracked.severity == "info" else []
        for watch in self.config.share_watches:
            if watch.severity == tracked.severity and watch.match.covers(_pattern(tracked.items)):
                supports.append(watch.min_support or self.config.support)
        if supports and tracked.support not in map(Fraction.as_integer_ratio, supports):
            tracked.support = min(supports).as_integer_ratio()
        return bool(supports)

    def _has_room(self, items: Items) -> bool:
        """No subset or superset of a firing pattern fires, unless it is more severe."""
        peers = self._peers(self._tracked[items].severity)
        return len(peers) < MOST_TRACKED and not _is_nested(items, peers)

    def _peers(self, severity: Severity, low_for: int = RESOLVE_AFTER) -> list[frozenset[tuple[int, ...]]]:
        """The patterns that fire at this severity or above, and have been low for at most so many slides."""
        severities = SEVERITIES[SEVERITIES.index(severity) :]
        return [
            _implied(items)
            for items, tracked in self._tracked.items()
            if tracked.firing and tracked.severity in severities and tracked.slides <= low_for
        ]

    def _resolve(self, items: Items, count: int, window: Span, recovered: bool) -> None:
        alert = self._draft(items, count, window, ended=recovered)
        alert = self._watches.ended(alert, recovered) if is_incident(alert) else alert
        self._ledger.resolve(alert, "recovered" if recovered else "accepted")

    def _update(self, items: Items, count: int, window: Span) -> None:
        firing, (name, text) = self._ledger.firing, _id_and_text(items)
        if is_incident(known := firing[name]):
            self._ledger.update(self._draft(items, count, window))
        else:  # it has no evidence, so only its figures change
            support = support_of("frequent", count, window)
            summary = self._summary(text, support)
            firing[name] = known | {"count": count, "support": support, "summary": summary, "window": window}

    def _summary(self, text: str, support: float, ended: bool = False) -> str:
        return f"{text} {'is down to' if ended else 'makes up'} {percent(support)} of {self.config.weight}"

    def _draft(self, items: Items, count: int, window: Span, ended: bool = False) -> Alert:
        pattern = _pattern(items)
        alert = draft("frequent", pattern, self._tracked[items].severity, count, "", window, {})
        alert["summary"] = self._summary(_id_and_text(items)[1], alert["support"], ended)
        if not is_incident(alert):
            return alert
        total = max(1, window.get("total", window["flows"]))
        share = Fraction(*self._tracked[items].support) or self.threshold(Fraction(0), total) / total
        threshold = Threshold(pattern_text(pattern), self.config.weight, False, rounded(float(share)), RESOLVE_BELOW)
        return self._watches.described(alert, threshold)
