"""Telling what kind of source a caller has given."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from flowminer.batch.datasets import Dataset, FrameFlows, Progress, StoredFlows
from flowminer.batch.encoded import Encoded, encode_flows
from flowminer.batch.files import StoredFile
from flowminer.config import Config
from flowminer.errors import InputError, UsageError
from flowminer.formats.baskets.model import BasketOptions
from flowminer.formats.options import ReadOptions

# A path or a list of them, a polars, pandas or Spark frame, or an iterable of transactions.
Source: TypeAlias = str | os.PathLike[str] | Iterable[Any] | Any

_FOR_FLOWS = ("where", "since", "until", "fields", "weight")


class Paths(list[str]):
    """Strings that are known to be paths."""


@dataclass(frozen=True)
class History:
    """As a source, the flows that a daemon has kept in its state folder."""

    state_dir: str | os.PathLike[str]


def _library(source: Source) -> str:
    kinds = (kind for kind in type(source).__mro__ if kind.__name__ in ("DataFrame", "LazyFrame"))
    return next((kind.__module__.partition(".")[0] for kind in reversed(list(kinds))), "")


def _settled(source: Source) -> Source:
    """The source in a form that can be looked at twice, such as a list for what `Path.glob` gives."""
    if isinstance(source, str | os.PathLike | list | tuple | History) or _library(source):
        return source
    if type(source).__module__.startswith("pyarrow") and hasattr(source, "column_names"):
        import polars as pl

        return pl.DataFrame(source)
    # These can be iterated, but not into transactions.
    if isinstance(source, bytes | Mapping | io.IOBase) or not isinstance(source, Iterable):
        raise UsageError(f"a source is a path, a frame or an iterable of transactions, not {type(source).__name__}")
    if type(source).__name__ == "SeriesGroupBy" or getattr(source, "ndim", 1) > 1:
        return source
    for method in ("to_list", "to_pylist"):  # a column's cells, as Python's own values
        if hasattr(source, method):
            return _settled(iter(getattr(source, method)()))
    remaining: Iterator[Any] = iter(source)
    first = list(islice(remaining, 1))
    return [*first, *remaining] if first and isinstance(first[0], str | os.PathLike) else chain(first, remaining)


def paths_of(source: Source) -> list[str] | None:
    """A list of strings is a list of paths only if they look it: ["ab", "ac"] is also two transactions."""
    if isinstance(source, Paths):
        return source
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)]
    if not (isinstance(source, list | tuple) and source and all(isinstance(p, str | os.PathLike) for p in source)):
        return None
    looks_like_paths = all(map(os.path.exists, source)) or any(
        not isinstance(p, str) or p == "-" or set(p) & set("/.*") for p in source
    )
    return [os.fspath(path) for path in source] if looks_like_paths else None


def dataset_of(
    source: Source, config: Config, options: ReadOptions, progress: Progress | None, spark: str | None
) -> Dataset | None:
    """None if the source holds no flows."""
    if isinstance(source, History):
        if spark is not None:
            raise UsageError("--spark takes paths, and the history is read on this machine")
        from flowminer.batch.history import HistoryFlows

        return HistoryFlows(Path(source.state_dir), config, options)
    source = _settled(source)
    paths = paths_of(source)
    if spark is not None or _library(source) == "pyspark":
        if paths is None and _library(source) != "pyspark":
            raise UsageError("--spark takes paths or a Spark DataFrame")
        from flowminer.batch.spark import spark_dataset

        return spark_dataset(paths or source, config, options, spark)
    if _library(source):
        try:
            return FrameFlows(source, config, options)
        except InputError as error:
            if "wanted a header" not in str(error):
                raise
            raise InputError(f"{error}. For a frame of baskets, give baskets=True") from None
    return None if paths is None else StoredFlows(StoredFile.find(paths), config, options, progress)


def encode(
    source: Source, config: Config, baskets: BasketOptions | None, progress: Progress | None, spark: str | None
) -> Encoded:
    """With `baskets`, files and frames hold baskets too."""
    source = _settled(source)
    if isinstance(source, History) and baskets is not None:
        raise UsageError("the history holds flows, and no baskets")
    is_stored = isinstance(source, History) or paths_of(source) is not None
    holds_flows = baskets is None and (spark is not None or _library(source) or is_stored)
    if holds_flows and (dataset := dataset_of(source, config, config.reading_to_mine, progress, spark)) is not None:
        return encode_flows(dataset, config)
    for name in _FOR_FLOWS:
        if getattr(config, name) != Config.model_fields[name].default:
            raise UsageError(f"--{name} is for flows, and baskets have no fields")
    return _encode_baskets(source, config, baskets or BasketOptions(), progress, spark)


def _encode_baskets(
    source: Source, config: Config, options: BasketOptions, progress: Progress | None, spark: str | None
) -> Encoded:
    from flowminer.batch import baskets
    from flowminer.formats.baskets import objects

    if (paths := paths_of(source)) is not None:
        if spark is not None:
            from flowminer.batch.spark import spark_baskets

            return spark_baskets(paths, config, options, spark)
        return baskets.encode_files(StoredFile.find(paths), config, options, progress)
    if spark is not None or _library(source) == "pyspark":
        raise UsageError("on Spark, baskets come from files")
    if options.separator or (options.columns and not _library(source)):
        raise UsageError("--separator is for files, and --basket-columns for files and frames")
    return baskets.encode_parts(
        objects.of_frame(source, options) if _library(source) else objects.of_collection(source), config
    )
