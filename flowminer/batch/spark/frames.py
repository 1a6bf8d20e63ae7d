"""A Spark DataFrame of flows. Each partition is read as a polars frame is on one machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

from flowminer.batch.datasets import Result, selected
from flowminer.batch.spark.folding import Folded, Gather, Merge
from flowminer.batch.spark.parts import Receipt
from flowminer.batch.spark.session import map_in_arrow, session_for
from flowminer.config import Config
from flowminer.engine.intake import Account
from flowminer.errors import InputError, UsageError
from flowminer.formats.frames import SLICE_ROWS, read_frame
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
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
        session_for(None)  # says what is missing, if a package is

    def scan(
        self,
        config: Config,
        options: ReadOptions,
        work: Callable[[None, Flows], Result],
        merge: Merge[Result],
        gather: Gather[Result],
    ) -> tuple[Account, Result]:
        names, account = tuple(self._frame.columns), Account()
        no_rows = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
        account.note(next(read_frame(no_rows, options)).layout)  # this refuses unfit columns
        wanted = make_plan(names, options).wanted(options)
        # The other columns keep their names and places, which tell the dialect, but Spark need not read them.
        numbered = self._frame.toDF(*(f"c{number}" for number in range(len(names))))
        columns = (f"c{n}" if n in wanted else f"cast(null as boolean) as c{n}" for n in range(len(names)))
        task = partial(_fold, names, config, options, partial(work, None), merge)
        folded = gather(map_in_arrow(numbered.selectExpr(*columns), task), merge)
        for _, receipt in sorted(folded.receipts.items()):
            if receipt.error is not None:
                raise InputError(receipt.error)
            receipt.enter(account, "row", account.lines)
        return account, folded.results[0] if folded.results else merge([])


def _fold(
    names: tuple[str, ...],
    config: Config,
    options: ReadOptions,
    work: Callable[[Flows], Result],
    merge: Merge[Result],
    rows: Iterator[Any],
) -> Iterator[Folded[Result]]:
    from pyspark import TaskContext

    task = TaskContext.get()
    key, receipt = ("row", task.partitionId() if task else 0), Receipt(Layout())

    def results() -> Iterator[Result]:
        try:
            for frame in _slices(rows):
                frame.columns = list(names)
                for batch in read_frame(frame, options):
                    flows = selected(batch, config, None)
                    receipt.take(batch, len(flows))
                    yield work(flows)
        except InputError as error:
            receipt.error = str(error)

    yield Folded.of(merge, results(), {key: receipt})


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
