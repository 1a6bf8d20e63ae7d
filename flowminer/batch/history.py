"""The daemon's history as the input of a command."""

from __future__ import annotations

import logging
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from flowminer.batch.datasets import Result, merge_all, report
from flowminer.config import Config
from flowminer.config.times import is_relative, present, typed_period
from flowminer.engine.intake import Account, select
from flowminer.errors import InputError, UsageError
from flowminer.formats.options import ReadOptions
from flowminer.schema.flows import Flows
from flowminer.schema.times import SECOND, time_text
from flowminer.store.history.columns import NUMBERS
from flowminer.store.history.reader import ALWAYS, Selection, Snapshot
from flowminer.store.history.segments import FOLDER_NAME, meet

log = logging.getLogger(__name__)


class HistoryFlows:
    """As it was when this was made, however often it is gone over."""

    def __init__(self, state_dir: Path, config: Config, options: ReadOptions) -> None:
        if state_dir.is_dir() and not (state_dir / FOLDER_NAME).exists():
            raise InputError(
                f"{state_dir}: no history here. Give the state folder of `flowminer run`, with history on."
            )
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        self.snapshot = opened.enter_context(Snapshot.of(state_dir / FOLDER_NAME))
        try:
            since, until = typed_period(
                config.since, config.until, config.reading, self.present(config.since, config.until)
            )
        except ValueError as error:
            raise UsageError(f"--{error}") from None
        self._config = config.during(since, until)
        period = ALWAYS[0] if since is None else since, ALWAYS[1] if until is None else until - 1
        numbers = NUMBERS if options.all_numbers else tuple({"flows": "", config.weight: ""})
        # A file's other fields are read to find its bad lines, but the history has none.
        ignored = (field for unwanted in config.ignore for field in unwanted.fields)
        fields = options.fields if options.all_numbers else (*config.encoding.fields, *ignored)
        self.selection = Selection(period, config.where, fields, numbers, options.times)
        names = [field.name for field in self.snapshot.fields]
        self.account = Account(found=names, columns=names, rtt_unit=self.snapshot.notes.rtt_unit)
        self.account.estimated = self.snapshot.is_thinned(period)
        self._check(state_dir, options)

    def present(self, *typed: str | None) -> int:
        """What these times count back from, as in the explorer. It is said if that is not the wall clock."""
        wall, held = int(time.time() * SECOND), self.snapshot.period
        now = present(min(held[1] + 1, wall) if held else None, wall)  # a row may have a wild time
        if now != wall and any(map(is_relative, filter(None, typed))):
            log.warning("times count back from %s, where the history ends", time_text(now))
        return now

    def fold(self, work: Callable[[Flows], Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
        counts = []

        def counted(flows: Flows) -> Result:
            flows = select(flows, self._config, None)
            counts.append(flows.total("flows"))
            return work(flows)

        result = merge_all((each for _, each in self.snapshot.scan(self.selection, counted)), merge)
        for path in self.snapshot.unreadable.keys() - self.account.refused.keys():
            self.account.refused[path] = self.snapshot.unreadable[path]
            log.warning("%s", self.account.refused[path])
        self.account.flows = sum(counts)
        return result

    def _check(self, state_dir: Path, options: ReadOptions) -> None:
        snapshot, wanted = self.snapshot, self.selection.period
        report(self.account, options.fields)
        if (held := snapshot.period) is None:
            log.warning("the history in %s has no flows yet", state_dir)
        elif self._config.weight != "flows" and not snapshot.has(self._config.weight):
            raise InputError(f"the flows of the history have no {self._config.weight}")
        elif options.fields and set(snapshot.fields).isdisjoint(options.fields):
            asked, names = (", ".join(field.name for field in each) for each in (options.fields, snapshot.fields))
            raise InputError(f"the history has none of the fields {asked}; it has {names}, which --fields takes")
        elif not meet(held, wanted) or ALWAYS[0] < wanted[0] < held[0]:
            log.warning("the history has flows from %s to %s", *map(time_text, held))
        for gap in snapshot.missing(wanted):
            log.warning("the history lacks flows from %s to %s, when it could not be written", *map(time_text, gap))
