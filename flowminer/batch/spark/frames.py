"""A Spark DataFrame of flows. Each partition is read as a polars frame is on one machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl

from flowminer.batch.datasets import options_for, selected
from flowminer.batch.spark.archive import Digest, Key, Receipts, Result
from flowminer.batch.spark.parts import Receipt
from flowminer.batch.spark.session import Rdd, map_in_arrow, session_for
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError, UsageError
from flowminer.formats.frames import SLICE_ROWS, read_frame
from flowminer.formats.layout import Layout
from flowminer.formats.plan import make_plan
from flowminer.schema.flows import Flows


class Frame:
    def __init__(self, frame: Any) -> None:
        frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame  # pandas on Spark
        if ".connect." in type(frame).__module__ or frame.isStreaming:
            raise UsageError("a Spark DataFrame must be a batch one of a classic session, not of Spark Connect")
        if len(set(frame.columns)) < len(frame.columns):
            raise UsageError("the Spark DataFrame has two columns of one name")
        self._frame = frame
        self.context = session_for(None).sparkContext

    def scan(
        self, config: Config, times: bool, digest: Digest, gather: Callable[[Rdd], tuple[Receipts, Result]]
    ) -> tuple[Account, Result]:
        names, options = tuple(self._frame.columns), options_for(config, times)
        next(read_frame(pl.DataFrame(schema=dict.fromkeys(names, pl.String)), options))  # refuses unfit columns
        wanted = make_plan(names, options).wanted(options)
        # The other columns keep their names and places, which tell the dialect, but Spark need not read them.
        numbered = self._frame.toDF(*(f"c{number}" for number in range(len(names))))
        columns = (f"c{n}" if n in wanted else f"cast(null as boolean) as c{n}" for n in range(len(names)))
        task = partial(_digest, names, config, times, digest)
        receipts, result = gather(map_in_arrow(numbered.selectExpr(*columns), task))
        account = Account()
        for _, receipt in sorted(receipts.items()):
            if receipt.error is not None:
                raise InputError(receipt.error)
            receipt.enter(account, "row", account.lines)
        return account, result


def _digest(names: tuple[str, ...], config: Config, times: bool, digest: Digest, rows: Iterator[Any]) -> Iterable[Any]:
    from pyspark import TaskContext

    task = TaskContext.get()
    key, receipt = ("row", task.partitionId() if task else 0), Receipt(Layout())

    def batches() -> Iterator[tuple[Key, Flows]]:
        try:
            for frame in _slices(rows):
                frame.columns = list(names)
                for batch in read_frame(frame, options_for(config, times)):
                    flows = selected(batch, config, None)
                    receipt.take(batch, len(flows))
                    yield key, flows
        except InputError as error:
            receipt.error = str(error)

    return digest(batches(), {key: receipt})


def _slices(batches: Iterator[Any]) -> Iterator[pl.DataFrame]:
    """Spark's batches are small, and work is saved on each value that a slice repeats."""
    held: list[pl.DataFrame] = []
    for batch in batches:
        held.append(pl.DataFrame(batch))
        if sum(map(len, held)) >= SLICE_ROWS:
            yield pl.concat(held)
            held.clear()
    if held:
        yield pl.concat(held)
