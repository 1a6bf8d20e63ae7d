"""The account of what was read: every line is a flow, rejected or skipped, and every flow is used or left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo

import numpy as np

from flowminer.config import Config
from flowminer.errors import InputError
from flowminer.formats.headers import printable
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import Batch, read_lines
from flowminer.schema.fields import KNOWN, Field
from flowminer.schema.flows import Flows

MOST_EXAMPLES = 5
_MOST_COLUMNS = 200
_KNOWN = frozenset(KNOWN)


@dataclass
class Account:
    lines: int = 0
    flows: int = 0
    skipped: int = 0  # headers, titles, footers and blanks
    other_logs: int = 0  # those of the skipped lines that are records of a log with no flows
    rejected: Counter[str] = field(default_factory=Counter)
    ignored: int = 0  # flows left out by `ignore`, `where`, `since` or `until`
    examples: list[str] = field(default_factory=list)  # the first rejected lines
    refused: dict[str, str] = field(default_factory=dict)  # files that could not be read, with the message
    rtt_unit: str | None = None
    estimated: bool = False  # the flows are a sample, from a thinned history
    warnings: dict[str, str] = field(default_factory=dict)  # the first few, each with the first file that gave it
    found: list[str] = field(default_factory=list)  # the fields that some header had
    columns: list[str] = field(default_factory=list)  # of the headers so far, for messages
    aggregated: bool = False  # a row may have stood for other than one flow

    @property
    def unit(self) -> str:
        """What to call the things that `flows` and `ignored` count, which are rows."""
        return "row" if self.aggregated else "flow"

    def take(self, batch: Batch, kept: int, name: str, lines_before: int) -> list[str]:
        """Count a batch, and return its examples."""
        self.lines += batch.lines
        self.flows += len(batch.flows)
        self.aggregated |= batch.aggregated
        self.skipped += batch.skipped
        self.other_logs += batch.other_logs
        self.rejected.update(batch.rejected)
        self.ignored += len(batch.flows) - kept
        if len(batch.flows) or not batch.other_logs:
            self.note(batch.layout)
        for warning in batch.warnings[: MOST_EXAMPLES - len(self.warnings)]:
            self.warnings.setdefault(warning, name)
        examples = [f"{name}:{lines_before + bad.line}: {bad}" for bad in batch.examples]
        self.examples += examples[: MOST_EXAMPLES - len(self.examples)]
        return examples

    def note(self, layout: Layout) -> None:
        if layout.header is not None and layout.plan is not None:
            self.rtt_unit = layout.rtt_unit or self.rtt_unit
            self.found = list(dict.fromkeys([*self.found, *(each.name for each in layout.plan.fields)]))
            self.columns = list(dict.fromkeys([*self.columns, *layout.header.names, *layout.seen]))[:_MOST_COLUMNS]

    def unknown(self, fields: Iterable[Field]) -> dict[str, str]:
        """A message for each of these fields that is neither known nor a column of any file so far."""
        messages = {}
        for name in (
            each.name for each in fields if each not in _KNOWN and each.name not in self.found and self.columns
        ):
            listed = printable(", ".join(filter(None, self.columns)), 1000)
            messages[name] = f"{name!r} is not a field or a column{hint(name, self.columns)} The columns are {listed}"
        return messages


def hint(name: str, columns: Iterable[str] = ()) -> str:
    """The end of a sentence about a name that may be misspelt."""
    similar = get_close_matches(name, [*columns, *(each.name for each in KNOWN)], n=1)
    return f"; did you mean {printable(similar[0], 60)}?" if similar else "."


def by_cause(messages: Mapping[str, str]) -> list[str]:
    """A line for each cause, from messages by path. A folder's files mostly fail alike."""
    paths: dict[str, list[str]] = {}
    for path, message in messages.items():
        name = "standard input" if path == "-" else path
        paths.setdefault(message.removeprefix(f"{name}: "), []).append(name)
    return [
        f"{first}{f' and {len(others):,} more' if others else ''}: {cause}" for cause, (first, *others) in paths.items()
    ]


def read_block(
    data: bytes, layout: Layout, options: ReadOptions, modified: float, is_side_log: Callable[[], bool]
) -> Batch:
    """`read_lines`, but in a log beside Zeek's or Suricata's flows, text with no flow columns is skipped."""
    try:
        batch = read_lines(data, layout, options, modified)
    except InputError:
        if layout.known or not is_side_log():
            raise
        return unread_batch(data, layout)
    return batch if batch.layout.known or not is_side_log() else unread_batch(data, replace(batch.layout, searched=0))


def unread_batch(data: bytes, layout: Layout, reason: str | None = None) -> Batch:
    """All these lines are rejected for the reason, or else skipped as those of another log."""
    lines = data.count(b"\n")
    skipped, rejected = (0, {reason: lines}) if reason else (lines, {})
    return Batch(Flows.empty(), layout, lines, skipped, rejected, [], other_logs=skipped)


def stamp_time(stamp: datetime | None, config: Config) -> int | None:
    if stamp is None:
        return None
    return int(1000 * (stamp if stamp.tzinfo else stamp.replace(tzinfo=ZoneInfo(config.timezone))).timestamp())


def select(flows: Flows, config: Config, stamp: int | None) -> Flows:
    """The flows that the settings ask for. Those with no time count as of `stamp`."""
    tests = [~unwanted.mask(flows) for unwanted in config.ignore]
    if config.where:
        tests.append(config.where.mask(flows))
    since, until = config.period
    if (flows.time is not None or stamp is not None) and config.period != (None, None):
        times = np.full(len(flows), stamp) if flows.time is None else flows.time
        tests += [] if since is None else [times >= since]
        tests += [] if until is None else [times < until]
    return flows.where(np.logical_and.reduce(tests)) if tests else flows
