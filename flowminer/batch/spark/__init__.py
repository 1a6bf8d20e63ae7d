"""Running on Apache Spark, which schedules the functions that one machine runs. Importing this imports no pyspark."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowminer.batch.datasets import Dataset
    from flowminer.batch.encoded import Encoded
    from flowminer.batch.replay import Replay
    from flowminer.config import Config
    from flowminer.formats.baskets.model import BasketOptions
    from flowminer.formats.options import ReadOptions


def spark_dataset(source: Sequence[str] | Any, config: Config, options: ReadOptions, master: str | None) -> Dataset:
    """`source` is a list of paths or a Spark DataFrame."""
    from flowminer.batch.spark.archive import Archive
    from flowminer.batch.spark.dataset import SparkFlows
    from flowminer.batch.spark.frames import Frame

    return SparkFlows(Archive(source, master) if isinstance(source, list | tuple) else Frame(source), config, options)


def spark_baskets(paths: Sequence[str], config: Config, options: BasketOptions, master: str) -> Encoded:
    from flowminer.batch.spark.archive import Archive
    from flowminer.batch.spark.baskets import encode_baskets

    return encode_baskets(Archive(paths, master), config, options)


def spark_replay(config: Config, master: str) -> Replay:
    from flowminer.batch.spark.replay import SparkReplay

    return SparkReplay(config, master)
