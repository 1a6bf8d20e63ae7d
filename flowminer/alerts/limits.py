"""Watches with a fixed limit, which need no learning: so many bits, packets or flows a second."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from flowminer.alerts.input import review_watches
from flowminer.alerts.ledger import Ledger, alert_id, draft
from flowminer.alerts.model import Alert, Span
from flowminer.alerts.watches import Threshold, Watches
from flowminer.alerts.wording import rate_text
from flowminer.config import Config
from flowminer.config.settings import Watch
from flowminer.schema.columns import join, sum_by_code
from flowminer.schema.fields import KNOWN, Field
from flowminer.schema.filters import Filter
from flowminer.schema.flows import MEASURES, Measure
from flowminer.schema.patterns import items_of, pattern_text
from flowminer.schema.times import SECOND
from flowminer.windows.panes import Pane
from flowminer.windows.window import Window

RESOLVE_BELOW, RESOLVE_AFTER = 0.8, 6  # of the limit, for so many slides
MOST_FIRING = 100  # for one watch: the largest
_MOST_VALUES = 10_000  # of a pane: the largest


def _sums(pane: Pane, match: Filter, per: Field | None, measure: Measure, span: int) -> Counter[str]:
    flows = match.select(pane.flows()).within(span)
    if per is None:
        return Counter({"": flows.total(measure)})
    flows = join([flows])
    sums = sum_by_code(flows.column(per), flows.weights(measure), len(flows.values))
    sums[0] = 0
    codes = np.flatnonzero(sums)
    codes = codes[np.argsort(-sums[codes], kind="stable")[:_MOST_VALUES]]
    return Counter(
        {
            item.text: int(sums[code])
            for item, code in zip(items_of(flows.values[codes], [per], flows.texts), codes, strict=True)
        }
    )


@dataclass
class LimitsState:
    below: dict[str, int] = field(default_factory=dict)  # for each firing alert, the slides in a row under its limit
    measures: list[Measure] = field(default_factory=list)  # that some window has had


class Limits:
    def __init__(self, state: LimitsState, config: Config, ledger: Ledger, watches: Watches) -> None:
        self._state, self._ledger, self._evidence = state, ledger, watches
        self._watches = [(watch, watch.above) for watch in config.watch if watch.above]
        self._sums: dict[Pane, list[Counter[str]]] = {}

    def observe(self, window: Window, span: Span, fields: Collection[str]) -> None:
        """`fields` are those that some file has."""
        below, seen, rates = self._state.below, set(), self._rates(window)
        self._state.measures = [each for each in MEASURES if each in self._state.measures or window.total(each)]
        review_watches(dict(self._troubles(window, fields, rates)), self._ledger, span)
        for alert, threshold, part in self._near_limits(rates, span):
            if alert["id"] in below and alert["id"] not in seen:
                below[alert["id"]] = 0
                self._ledger.update(self._evidence.described(alert, threshold))
            elif part > 1 and alert["id"] not in seen:
                below[alert["id"]] = 0
                self._ledger.fire(self._evidence.described(alert, threshold))
            seen.add(alert["id"])
        for name in [name for name in below if name not in seen]:
            below[name] += 1
            alert = self._ledger.firing[name] | {"time": span["end"], "window": span}
            alert = self._evidence.described(alert) if self._evidence.follows(name) else alert
            subject = alert["evidence"].get("where") or pattern_text(alert["pattern"]) or "Watched traffic"
            alert["summary"] = f"{subject} is under its limit again"
            if below[name] < RESOLVE_AFTER:
                self._ledger.update(alert)
                continue
            del below[name]
            self._ledger.resolve(self._evidence.ended(alert) if self._evidence.follows(name) else alert, "recovered")

    def _rates(self, window: Window) -> list[Counter[str]]:
        """For each watch, and each value of its `per`."""
        rates = [Counter[str]() for _ in self._watches]
        self._sums = {
            pane: self._sums.get(pane)
            or [pane.derived(_sums, w.match, w.per, limit.measure, window.span) for w, limit in self._watches]
            for pane in (window.panes if self._watches and not window.by_rows else ())
        }
        for pane, sums in self._sums.items():
            seconds = window.length_for(pane) / SECOND
            for of_watch, amounts in zip(rates, sums, strict=True):
                of_watch.update({value: amount / seconds for value, amount in amounts.items()})
        return rates

    def _near_limits(self, rates: list[Counter[str]], span: Span) -> Iterator[tuple[Alert, Threshold, float]]:
        """What is near a limit or above it, with the part of the limit that it reaches."""
        for (watch, limit), of_watch in zip(self._watches, rates, strict=True):
            for value, rate in sorted(of_watch.items(), key=lambda entry: (-entry[1], entry[0]))[:MOST_FIRING]:
                if rate >= RESOLVE_BELOW * limit.a_second:
                    yield *_draft(watch, value, rate, span), rate / limit.a_second

    def _troubles(
        self, window: Window, fields: Collection[str], rates: list[Counter[str]]
    ) -> Iterator[tuple[str, str]]:
        """The watches that do not do what they were written for, and why."""
        for (watch, limit), of_watch in zip(self._watches, rates, strict=True):
            name = f"{watch.match.text}{f' per {watch.per.name}' if watch.per else ''} above {limit.text}"
            lacking: list[str] = [] if limit.measure in self._state.measures else [limit.measure]
            if watch.per and watch.per in KNOWN and watch.per.name not in fields:  # any other has its own warning
                lacking.append(watch.per.name)
            if window.by_rows:
                yield name, "cannot fire, as a window of rows has no rates. It needs a window of time"
            elif lacking and window.rows:
                remedy = "If a column holds that, name it under `columns`"
                yield name, f"cannot fire, as the flows have no {' and no '.join(lacking)}. {remedy}"
            elif sum(rate > limit.a_second for rate in of_watch.values()) > MOST_FIRING:
                yield name, f"has over {MOST_FIRING} values above its limit, and only the largest have alerts"


def _draft(watch: Watch, value: str, rate: float, span: Span) -> tuple[Alert, Threshold]:
    limit = watch.above
    assert limit is not None
    pattern = watch.match.pattern | ({watch.per.name: value} if watch.per else {})
    subject = where = pattern_text(pattern)
    if len(watch.match.pattern) != len(watch.match.terms):  # it has ranges or lists, which a pattern cannot say
        subject, where = f"{subject} in {watch.match.text}".removeprefix(" in "), watch.match.narrowed(pattern)
    side = "above" if rate > limit.a_second else "just under"
    summary = f"{subject} is at {rate_text(limit.measure, rate)}, {side} the limit of {limit.text}"
    alert = draft("frequent", pattern, watch.severity, 0, summary, span, {})
    name = alert_id("frequent", {**pattern, "in": watch.match.text, "above": limit.text})
    as_level = limit.a_second * (8 if limit.measure == "bytes" else 1)
    return alert | {"id": name, "measure": limit.measure}, Threshold(
        where, limit.measure, True, as_level, RESOLVE_BELOW
    )
