"""The functions for Python programs. Their keywords are the flags' names."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from flowminer.batch.changes import Changes
from flowminer.batch.choices import Choice, consequents, leave_out
from flowminer.batch.datasets import Dataset, Progress
from flowminer.batch.largest import Top, largest_groups
from flowminer.batch.results import Patterns, Rules
from flowminer.batch.slow_groups import SlowGroups
from flowminer.batch.sources import History, Source, dataset_of, encode, paths_of
from flowminer.config import Config, load, values
from flowminer.config.loading import from_flags
from flowminer.detect.model import Level
from flowminer.errors import FlowminerError, UsageError
from flowminer.formats.baskets.model import BasketOptions
from flowminer.formats.options import DateOrder, ReadOptions, RttUnit
from flowminer.mining import miner
from flowminer.mining import rules as association
from flowminer.mining.kinds import Algorithm, Kind
from flowminer.mining.limits import TooManyPatterns
from flowminer.schema.flows import Measure
from flowminer.threads import Result, interruptibly

if TYPE_CHECKING:
    from flowminer.batch.explanation.reasons import Explanation

Number = float | str | Fraction  # 0.1, "10%" or Fraction(1, 10)


class Options(TypedDict, total=False):
    """How flows are read and which are used. These override the file `config`, and None leaves a setting alone."""

    config: str | os.PathLike[str] | None
    exact: bool | None
    fields: str | Sequence[str] | None
    weight: Measure | None
    where: str | Mapping[str, object] | None
    since: str | date | None
    until: str | date | None
    columns: Mapping[str, str | int] | None
    timezone: str | None
    date_order: DateOrder | None
    rtt_unit: RttUnit | None
    sampling: int | Mapping[str, int] | None


class _Request(values.Section):
    kind: Kind = "maximal"
    algorithm: Algorithm = "fpgrowth"
    max_length: values.Count | None = None
    top: values.Count | None = None
    min_confidence: values.Share = Fraction(0)
    min_lift: values.Ratio = Fraction(0)


def _settings(options: Options, **more: object) -> Config:
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    file = options.get("config")
    return load(Path(file) if file else None, {key: value for key, value in options.items() if key != "config"} | more)


def _search(work: Callable[[], Result], progress: Progress | None) -> Result:
    if progress is not None:
        progress("Searching", 0, 0)
    try:
        return interruptibly(work)
    except TooManyPatterns as error:
        raise FlowminerError(str(error)) from None


def mine(
    source: Source,
    min_support: Number | None = None,
    kind: Kind = "maximal",
    *,
    min_count: int | None = None,
    max_length: int | None = None,
    algorithm: Algorithm = "fpgrowth",
    without: Choice | None = None,
    baskets: bool = False,
    separator: str | None = None,
    basket_columns: str | Sequence[str | int] | None = None,
    spark: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Patterns:
    """The frequent patterns of all the input, counted exactly.

    `source` is a file, folder or glob, a list of those, a `History`, a polars or pandas frame of flows, or an
    iterable of
    transactions. With `baskets`, files and frames hold transactions too; `separator` and `basket_columns` say how,
    where that cannot be told. A pattern is frequent when its count is at least `min_support` (10% unless `min_count`
    is given alone) of the total, and at least `min_count`. `without` leaves items or fields out of every transaction.

    Bad lines and unreadable files are skipped, logged as warnings, and listed in the result's `rejected` and `refused`.

    Raises UsageError for a bad keyword, ConfigError for a bad `config`, InputError if nothing can be read, and
    FlowminerError, the base of them all, if the answer would pass a limit.
    """
    request = from_flags(_Request, {"kind": kind, "algorithm": algorithm, "max_length": max_length})
    config = _settings(options, min_support=min_support, min_count=min_count)
    form = BasketOptions.of(separator, basket_columns) if baskets or separator or basket_columns else None
    encoded = encode(source, config, form, progress, spark)
    if without is not None:
        encoded = leave_out(encoded, without)
    sets = _search(
        lambda: miner.mine(
            encoded.transactions,
            encoded.least,
            request.kind,
            algorithm=request.algorithm,
            max_length=request.max_length,
            hierarchy=encoded.hierarchy,
        ),
        progress,
    )
    return Patterns(sets, encoded)


def rules(
    source: Source,
    min_support: Number | None = None,
    min_confidence: Number = 0.8,
    min_lift: Number = 0,
    *,
    then: Choice | None = None,
    min_count: int | None = None,
    max_length: int | None = None,
    algorithm: Algorithm = "fpgrowth",
    without: Choice | None = None,
    baskets: bool = False,
    separator: str | None = None,
    basket_columns: str | Sequence[str | int] | None = None,
    spark: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Rules:
    """Every association rule whose two sides together are frequent, and which meets both thresholds exactly.

    `then` keeps the rules with that consequent. The other keywords are those of `mine`; `max_length` counts both sides.
    """
    request = from_flags(_Request, {"min_confidence": min_confidence, "min_lift": min_lift})
    frequent = mine(
        source,
        min_support,
        "frequent",
        min_count=min_count,
        max_length=max_length,
        algorithm=algorithm,
        without=without,
        baskets=baskets,
        separator=separator,
        basket_columns=basket_columns,
        spark=spark,
        progress=progress,
        **options,
    )
    encoded = frequent.encoded
    wanted = None if then is None else consequents(encoded, frequent.sets, then)
    thresholds = request.min_confidence, request.min_lift
    found = _search(
        lambda: association.rules(frequent.sets, frequent.total, *thresholds, encoded.hierarchy, wanted), progress
    )
    return Rules(found, encoded)


def diff(
    before: Source,
    after: Source,
    *,
    source: Source | None = None,
    sensitivity: Level | None = None,
    top: int | None = None,
    spark: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Changes:
    """What surged, slowed or dropped in `after`, with `before` as the baseline. Shares are compared.

    With a `source`, those two are ranges of time in it, as "-2h..-1h". With `top`, so many of the strongest changes,
    whether or not they would page.
    """
    from flowminer.batch.diffing import compare  # the detector, which `mine` need not wait for

    config = _settings(options | {"weight": "flows"}, sensitivity=sensitivity)
    sides = [(before, config), (after, config)]
    if source is not None:
        if "-" in (paths_of(source) or ()):
            raise UsageError("--before and --after read their input twice, so it cannot be standard input")
        sides = [(source, _during(before, "--before", options)), (source, _during(after, "--after", options))]
    baseline, present = (_flows_of(side, own, own.reading, progress, spark) for side, own in sides)
    return compare(baseline, present, config, from_flags(_Request, {"top": top}).top)


def top(
    source: Source,
    by: str | Sequence[str],
    *,
    top: int | None = None,
    spark: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Top:
    """Each combination of values in the fields `by` with its total in `weight`, the largest first; or the `top` first.

    Of a `History`, a connection that several exporters saw counts once.
    """
    try:
        fields = values.field_choice(by).over(())
    except ValueError as error:
        raise UsageError(f"--by: {error}") from None
    config = _settings(options | {"fields": [field.name for field in fields]})
    dataset = _flows_of(source, config, config.reading_to_mine, progress, spark)
    return largest_groups(dataset, config.encoding, from_flags(_Request, {"top": top}).top)


def slow(
    source: Source,
    *,
    top: int | None = None,
    spark: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> SlowGroups:
    """The groups of flows that are slow beside their peers, worst first, or the `top` worst. It needs no baseline."""
    from flowminer.batch.slow_search import find_slow

    config, request = _settings(options | {"weight": "flows"}), from_flags(_Request, {"top": top})
    return find_slow(_flows_of(source, config, config.reading, progress, spark), config, request.top)


def explain(
    source: Source,
    at: str | date,
    *,
    sensitivity: Level | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Why the flows of `where` paged at that time, or did not. `source` is paths or a `History`."""
    from flowminer.batch.explanation import reasons, sources

    where, when = _settings(options).where, at.isoformat() if isinstance(at, date) else str(at)
    if where is None or options.get("where") is None:
        raise UsageError("explain needs --where, to say which flows")
    # All flows are judged, as they were, and those of the filter must also have the columns that it tests.
    config = _settings(options | {"where": None}, sensitivity=sensitivity, paths=paths_of(source)).also_reading(where)
    if isinstance(source, History):
        return reasons.explained(*sources.from_history(Path(source.state_dir), config, where, when))
    if paths_of(source) is None:
        raise UsageError("explain takes paths or a History")
    return reasons.explained(*sources.from_files(config, where, when, progress))


def _during(period: object, flag: str, options: Options) -> Config:
    since, dots, until = (part.strip() for part in str(period).partition(".."))
    if not dots or options.get("since") or options.get("until"):
        raise UsageError(f"{flag}: give FROM..TO, as -2h..-1h or 02:00..02:30, and no --since or --until")
    try:
        return _settings(options | {"weight": "flows", "since": since or None, "until": until or None})
    except UsageError as error:
        raise UsageError(f"{flag}: {str(error).removeprefix('--')}") from None


def _flows_of(
    source: Source, config: Config, options: ReadOptions, progress: Progress | None, spark: str | None
) -> Dataset:
    if (dataset := dataset_of(source, config, options, progress, spark)) is None:
        raise UsageError("this takes flows: give paths, a frame or a History")
    return dataset
