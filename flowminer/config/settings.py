"""Every setting, with its default and its checks. The top-level keys are the flags' names."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PlainValidator, model_validator

from flowminer.config import values
from flowminer.config.history import History, HistoryOrOff
from flowminer.config.outputs import KINDS, Alertmanager, Feed, Http, Kinds, Notify, PagerDuty, Severity, Webhook
from flowminer.config.schedule import Schedule
from flowminer.config.times import typed_period, typed_time
from flowminer.config.values import Extent, Section
from flowminer.detect.model import CHANGES, SENSITIVITIES, Change, Level
from flowminer.formats.options import DateOrder, ReadOptions, RttUnit
from flowminer.formats.times import parse_time
from flowminer.mining.transactions import needed
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import DEFAULT, KNOWN, MAX_FIELDS, Field
from flowminer.schema.filters import Filter
from flowminer.schema.flows import Measure
from flowminer.schema.times import SECOND

DEFAULT_SUPPORT = Fraction(1, 10)
MAX_PANES = 1000


def _alert_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{12}", text):
        raise ValueError(f"{text!r} is not the whole id of an alert, such as 9f2c41d07ab3")
    return text


class Mute(Section):
    match: values.Match | None = None
    alert: Annotated[str, AfterValidator(_alert_id)] | None = None
    kinds: Kinds = KINDS
    schedule: Annotated[Schedule, PlainValidator(Schedule.parse)] | None = None
    until: values.TimeText | None = None
    reason: str = "muted in the config"

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if not (self.match or self.alert or self.schedule or self.until or "kinds" in self.model_fields_set):
            raise ValueError("would mute everything for ever; give match, kinds, schedule or until")
        return self


class Watch(Section):
    match: values.Match
    min_support: values.Support | None = None
    above: values.Limit | None = None
    per: values.OneField | None = None
    severity: Severity = "warning"

    @model_validator(mode="after")
    def _share_or_rate(self) -> Self:
        if self.above and self.min_support:
            raise ValueError("give min_support or above, not both")
        if self.per and not self.above:
            raise ValueError("per needs a limit in above, such as 2Gbps")
        return self


class SensitivityRule(Section):
    match: values.Match | None = None
    kinds: Annotated[tuple[Change, ...], BeforeValidator(values.one_or_more)] = CHANGES
    level: Level


def _sensitivity(given: Any) -> Any:
    if isinstance(given, str) and given not in SENSITIVITIES:
        raise ValueError("must be 'low', 'normal' or 'high', or a list of entries with match, kinds and level")
    return [{"level": given}] if isinstance(given, str) else given


class Config(Section):
    paths: Annotated[tuple[values.Input, ...], BeforeValidator(values.one_or_more)] = ()
    columns: Mapping[values.Role, values.Column] = {}
    timezone: values.Zone = "UTC"
    date_order: DateOrder | None = None
    rtt_unit: RttUnit | None = None
    sampling: values.Sampling = 1

    where: values.Match | None = None
    ignore: Annotated[tuple[values.Match, ...], BeforeValidator(values.one_or_more)] = ()
    since: values.TimeText | None = None
    until: values.TimeText | None = None

    fields: values.Fields = values.FieldChoice()
    exact: bool = False
    weight: Measure = "flows"
    min_support: values.Support | None = None
    min_count: values.Count | None = None
    max_patterns: values.Count = 50

    window: values.Length | None = None
    slide: values.Length | None = None
    max_lateness: values.Milliseconds = 10 * 60_000
    max_pane_flows: values.Count = 2_000_000

    sensitivity: Annotated[tuple[SensitivityRule, ...], BeforeValidator(_sensitivity)] = ()
    learning: values.Milliseconds = 10 * 60_000
    accept_after: values.Milliseconds = 6 * 3_600_000
    mute: tuple[Mute, ...] = ()
    watch: tuple[Watch, ...] = ()
    names: Mapping[values.Network, str] = {}

    state_dir: values.File | None = None
    history: HistoryOrOff = History()
    listen: values.Listen = ("127.0.0.1", 10417)
    http: Http = Http()
    feed: Feed = Feed()
    alertmanagers: tuple[Alertmanager, ...] = ()
    webhooks: tuple[Webhook, ...] = ()
    notify: tuple[Notify, ...] = ()
    pagerduty: tuple[PagerDuty, ...] = ()

    _file: Path | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if mistakes := list(self._disagreements()):
            raise ValueError("\n".join(mistakes))
        return self

    def _disagreements(self) -> Iterator[str]:
        try:
            self.extents(rows=False)
        except ValueError as error:
            yield str(error)
        if len(self.schema_fields) > MAX_FIELDS:
            named, most = len(self.schema_fields) - len(KNOWN), MAX_FIELDS - len(KNOWN)
            yield f"fields: the settings name {named} columns besides the known fields, and the limit is {most}"
        for number, mute in enumerate(self.mute):
            try:
                _ = mute.until and parse_time(mute.until, self.reading)  # a relative one would move at each reload
            except ValueError as error:
                yield f"mute[{number}].until: {error}"
        try:
            since, until = self.period
        except ValueError as error:
            yield str(error)
            return
        if since is not None and until is not None and since >= until:
            yield "since: must be before until"

    @property
    def file(self) -> Path | None:
        """Where the settings were read from."""
        return self._file

    @cached_property
    def support(self) -> Fraction:
        """A least count that is given alone replaces the default support."""
        return self.min_support or (Fraction(0) if self.min_count else DEFAULT_SUPPORT)

    @cached_property
    def share_watches(self) -> list[Watch]:
        return [watch for watch in self.watch if watch.above is None]

    def level_for(self, kind: Change, pattern: Mapping[str, str] | None) -> Level:
        """That of the first entry that holds. With no pattern, the highest that any of this kind may get."""
        levels: list[Level] = []
        for rule in self.sensitivity:
            if kind in rule.kinds and (rule.match is None or pattern is None or rule.match.covers(pattern)):
                levels.append(rule.level)
                if pattern is not None or rule.match is None:
                    break
        else:
            levels.append("normal")
        return max(levels, key=list(SENSITIVITIES).index)

    def least_count(self, total: int) -> int:
        return max(needed(self.support, total), self.min_count or 1)

    @cached_property
    def encoding(self) -> Encoding:
        """Of frequent patterns, and of `mine` and `rules`."""
        return Encoding(self.fields.over(DEFAULT), self.exact, self.weight)

    @cached_property
    def incident_encoding(self) -> Encoding:
        """A mute tests patterns, so it can work only if they may hold its fields."""
        matches = filter(None, [*(mute.match for mute in self.mute), *(rule.match for rule in self.sensitivity)])
        muted = (field for match in matches for field in match.fields if field not in KNOWN)
        return Encoding(tuple(dict.fromkeys((*self.fields.over(KNOWN), *muted))), self.exact)

    @cached_property
    def watch_encoding(self) -> Encoding:
        """Of frequent patterns in `run` and `replay`: a watch brings the fields that it tests."""
        watched = (field for watch in self.share_watches for field in watch.match.fields if field not in DEFAULT)
        return replace(self.encoding, fields=tuple(dict.fromkeys((*self.encoding.fields, *watched))))

    @cached_property
    def schema_fields(self) -> tuple[Field, ...]:
        """The known fields, and every other column that some setting names."""
        watched = (field for watch in self.watch for field in (*watch.match.fields, watch.per) if field)
        return self._with_filters(*KNOWN, *self.incident_encoding.fields, *watched)

    @cached_property
    def reading(self) -> ReadOptions:
        """All that incidents need."""
        spelling = self.columns, self.timezone, self.date_order, self.rtt_unit
        chosen = tuple(field for field in self.encoding.fields if field in KNOWN and field not in DEFAULT)
        return ReadOptions(*spelling, self.weight, self.sampling, self.schema_fields, all_numbers=True, chosen=chosen)

    @cached_property
    def reading_to_mine(self) -> ReadOptions:
        fields = self._with_filters(*DEFAULT, *self.encoding.fields)
        return replace(self.reading, fields=fields, times=self.period != (None, None), all_numbers=False)

    def also_reading(self, tested: Filter) -> Config:
        """The same settings, but the columns of this filter are read too."""
        config = self.model_copy()
        fields = tuple(dict.fromkeys((*self.schema_fields, *tested.fields)))
        vars(config).update(schema_fields=fields, reading=replace(self.reading, fields=fields))
        return config

    def during(self, since: int | None, until: int | None) -> Config:
        """The same settings, with `since` and `until` read as these times."""
        config = self.model_copy()
        vars(config).update(period=(since, until))
        return config

    def _with_filters(self, *fields: Field) -> tuple[Field, ...]:
        tested = (field for each in (self.where, *self.ignore) if each for field in each.fields)
        return tuple(dict.fromkeys((*fields, *tested)))

    @cached_property
    def period(self) -> tuple[int | None, int | None]:
        return typed_period(self.since, self.until, self.reading, int(time.time() * SECOND))

    def moment(self, text: str | None) -> int | None:
        return None if text is None else typed_time(text, self.reading, int(time.time() * SECOND))

    def extents(self, rows: bool) -> tuple[Extent, Extent]:
        """The window and the slide. Where neither is set, `rows` chooses the defaults."""
        window, slide = self.window, self.slide
        if window is None:
            rows = slide.rows if slide else rows
            usual = 20_000 if rows else 60_000
            window = Extent(-(-usual // slide.size) * slide.size if slide else usual, rows)
        if slide is None:
            counts = (10, 8, 6, 5, 4, 3, 2, 1) if window.rows else (6, 5, 4, 3, 2, 1)
            slide = Extent(next(window.size // n for n in counts if window.size % n == 0), window.rows)
            if not window.rows and window.size % 10_000 == 0 and 30_000 <= window.size <= MAX_PANES * 10_000:
                slide = Extent(10_000)
        if window.rows != slide.rows:
            raise ValueError(f"slide: {slide} and the window, {window}, must both be times or both be rows")
        if window.size % slide.size or window.size > MAX_PANES * slide.size:
            raise ValueError(f"slide: the window, {window}, must be 1 to {MAX_PANES} whole slides of {slide}")
        return window, slide
