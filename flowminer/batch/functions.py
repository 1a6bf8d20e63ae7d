"""The three functions. Their keywords are the flags' names."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from flowminer.batch.changes import Changes, compare
from flowminer.batch.choices import Choice, consequents, leave_out
from flowminer.batch.datasets import Progress
from flowminer.batch.results import Patterns, Rules
from flowminer.batch.sources import Source, dataset_of, encode
from flowminer.batch.threads import Result, interruptibly
from flowminer.config import Config, load, values
from flowminer.config.loading import from_flags
from flowminer.errors import FlowminerError, UsageError
from flowminer.formats.baskets.model import BasketOptions
from flowminer.formats.options import DateOrder, RttUnit
from flowminer.mining import miner
from flowminer.mining import rules as association
from flowminer.mining.kinds import Algorithm, Kind
from flowminer.mining.limits import TooManyPatterns
from flowminer.schema.flows import Measure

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

    `source` is a file, folder or glob, a list of those, a polars or pandas frame of flows, or an iterable of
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
    sensitivity: Literal["low", "normal", "high"] | None = None,
    top: int | None = None,
    spark: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Changes:
    """What surged, slowed or dropped in `after`, with `before` as the baseline. Shares are compared.

    With `top`, so many of the strongest changes, whether or not they would page.
    """
    config = _settings(options | {"weight": "flows"}, sensitivity=sensitivity)
    baseline, present = (dataset_of(source, config, config.reading, progress, spark) for source in (before, after))
    if baseline is None or present is None:
        raise UsageError("diff compares flows: give paths or frames")
    return compare(baseline, present, config, from_flags(_Request, {"top": top}).top)
