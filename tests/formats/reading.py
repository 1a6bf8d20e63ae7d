"""Reads text whole or in pieces, and gives the outcome in plain values."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import finish, read_lines
from flowminer.schema.values import value_text

HEADER = "srcIP,srcPort,dstIP,dstPort,rtt,erspanip"
LINES = ["10.0.0.1,40000,10.0.1.1,443,12.5,10.9.0.1", "2001:db8::1,40001,2001:db8::2,53,0.25,10.9.0.2"]
ROWS = [dict(zip(HEADER.split(","), line.split(","), strict=True)) for line in LINES]

NUMBERS = ("flows", "bytes", "packets", "sampling", "duration")


def ms(iso):
    return round(datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp() * 1000)


MID_2026 = ms("2026-06-15") / 1000


@dataclass
class Outcome:
    rows: list = field(default_factory=list)
    times: list = field(default_factory=list)
    numbers: dict = field(default_factory=dict)
    skipped: int = 0
    other_logs: int = 0
    rejected: Counter = field(default_factory=Counter)
    layout: Layout = field(default_factory=Layout)

    def add(self, batch):
        flows = batch.flows
        assert batch.lines == len(flows) + sum(batch.rejected.values()) + batch.skipped
        assert not flows.values[0].any() and flows.values[1:, 0].all() and flows.codes.flags.c_contiguous
        texts = [None, *(value_text(value, flows.texts) for value in flows.values[1:].tolist())]
        for row in flows.codes.T.tolist():
            self.rows.append({each.name: texts[code] for each, code in zip(flows.fields, row, strict=True) if code})
        self.times += [] if flows.time is None else flows.time.tolist()
        for name in NUMBERS:
            self.numbers.setdefault(name, []).extend(flows.number(name).tolist())
        self.skipped += batch.skipped
        self.other_logs += batch.other_logs
        self.rejected.update(batch.rejected)
        self.layout = batch.layout


def gather(batches):
    outcome = Outcome()
    for batch in batches:
        outcome.add(batch)
    return outcome


def read_pieces(pieces, hint=MID_2026, **settings):
    outcome, options = Outcome(), ReadOptions(**settings)
    for piece in pieces:
        batch = read_lines(piece, outcome.layout, options, hint)
        assert batch.lines == piece.count(b"\n") or batch.layout.unfinished is not None
        outcome.add(batch)
    finish(outcome.layout)
    return outcome


def read(*lines, **settings):
    """Feeds the lines whole and one by one, which must come to the same."""
    data = b"\n".join(line if isinstance(line, bytes) else line.encode() for line in lines).removesuffix(b"\n")
    whole = read_pieces([data + b"\n"], **settings)
    assert read_pieces([line + b"\n" for line in data.split(b"\n")], **settings) == whole
    return whole
