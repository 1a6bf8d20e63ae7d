"""Watches with a fixed limit, which need no learning: so many bits, packets or flows a second."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flowminer.alerts.capture import tcpdump_filter
from flowminer.alerts.ledger import Ledger, alert_id, draft
from flowminer.alerts.model import Alert, Span
from flowminer.alerts.wording import rate_text
from flowminer.config import Config
from flowminer.config.settings import Watch
from flowminer.schema.columns import join, sum_by_code
from flowminer.schema.fields import Field
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Measure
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


class Limits:
    def __init__(self, state: LimitsState, config: Config, ledger: Ledger) -> None:
        self._state, self._ledger = state, ledger
        self._watches = [watch for watch in config.watch if watch.above]
        self._sums: dict[Pane, list[Counter[str]]] = {}

    def observe(self, window: Window, span: Span) -> None:
        below, seen = self._state.below, set()
        for alert, part in self._alerts(window, span) if self._watches and not window.by_rows else ():
            if alert["id"] in below and alert["id"] not in seen:
                below[alert["id"]] = below[alert["id"]] + 1 if part < RESOLVE_BELOW else 0
                self._ledger.update(alert)
            elif part > 1 and alert["id"] not in seen:
                below[alert["id"]] = 0
                self._ledger.fire(alert)
            seen.add(alert["id"])
        for name in list(below):
            below[name] += name not in seen
            if below[name] >= RESOLVE_AFTER:
                del below[name]
                alert = self._ledger.firing[name]
                summary = f"{pattern_text(alert['pattern']) or 'Watched traffic'} is under its limit again"
                self._ledger.resolve(alert | {"time": span["end"], "window": span, "summary": summary}, "recovered")

    def _alerts(self, window: Window, span: Span) -> Iterator[tuple[Alert, float]]:
        """For what is near a limit or above it, with the part of the limit that it reaches."""
        self._sums = {
            pane: self._sums.get(pane)
            or [pane.derived(_sums, w.match, w.per, w.above.measure, window.span) for w in self._watches if w.above]
            for pane in window.panes
        }
        for number, watch in enumerate(self._watches):
            assert watch.above is not None
            rates: Counter[str] = Counter()
            for pane, sums in self._sums.items():
                seconds = window.length_for(pane) / SECOND
                rates.update({value: amount / seconds for value, amount in sums[number].items()})
            for value, rate in sorted(rates.items(), key=lambda entry: (-entry[1], entry[0]))[:MOST_FIRING]:
                if rate >= RESOLVE_BELOW * watch.above.a_second:
                    yield _draft(watch, value, rate, span), rate / watch.above.a_second


def _draft(watch: Watch, value: str, rate: float, span: Span) -> Alert:
    assert watch.above is not None
    pattern = watch.match.pattern | ({watch.per.name: value} if watch.per else {})
    subject = pattern_text(pattern)
    if len(watch.match.pattern) != len(watch.match.terms):  # it has ranges or lists, which a pattern cannot say
        subject = f"{subject} in {watch.match.text}".removeprefix(" in ")
    summary = f"{subject} is at {rate_text(watch.above.measure, rate)}, above the limit of {watch.above.text}"
    alert = draft("frequent", pattern, watch.severity, 0, summary, span, {"tcpdump": tcpdump_filter(pattern)})
    name = alert_id("frequent", {**pattern, "in": watch.match.text, "above": watch.above.text})
    return alert | {"id": name, "measure": watch.above.measure}
