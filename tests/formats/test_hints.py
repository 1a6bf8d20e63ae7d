"""Messages name the column that they are about."""

import json

import polars as pl
import pytest

from flowminer import mine
from flowminer.errors import InputError
from flowminer.formats.frames import read_frame
from flowminer.formats.layout import Layout
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import read_lines
from tests.engine.driving import Live, replay

GOOD = {
    "When": "2026-03-01 10:00",
    "Source": "::1",
    "Dest": "::2",
    "Dport": "1",
    "Proto": "6",
    "RTT": "",
    "Octets": "9",
}


def batches(row, **settings):
    """The row as CSV, as JSON and as a frame."""
    options = ReadOptions(**settings)
    for text in (f"{','.join(row)}\n{','.join(row.values())}\n", json.dumps(row) + "\n"):
        yield read_lines(text.encode(), Layout(), options, 0)
    yield from read_frame(pl.DataFrame([row]), options)


@pytest.mark.parametrize("column", GOOD)
def test_a_bad_cell(column):
    for batch in batches(GOOD | {column: "?!"}, columns={"time": "When"}, weight="bytes"):
        assert [str(example).endswith(f"(column {column})") for example in batch.examples] == [True]


@pytest.mark.parametrize(
    ("name", "cell", "is_time"),
    [
        ("Zeit", "01.03.2026 10:00", True),
        ("seen", "2026-03-01T10:00:00Z", True),
        ("t", "1772359200123", True),
        ("created_at", "46082.5", True),
        ("response_time", "12", False),
        ("updates", "3", False),
        ("mac", "02:00:00:10:00:01", False),
    ],
)
def test_a_column_that_looks_like_a_time(name, cell, is_time):
    row = {"srcIP": "::1", "dstIP": "::2", "bytes": "1772359200", name: cell}
    for batch in batches(row):
        assert [f"{{time: {name}}}" in warning for warning in batch.warnings] == [True] * is_time
    assert not any(batch.warnings for batch in batches(row | {"time": "1772359200"}))


def test_texts_that_differ_only_in_a_quote_stay_apart_with_a_warning(tmp_path, caplog):
    (tmp_path / "sites.csv").write_text("site\nO'Hare\nO\u2019Hare\nd\u2019Orsay\n")
    assert len(mine(tmp_path, fields=["site"], min_count=1)) == 3
    assert ["site has both O'Hare and O\u2019Hare" in message for message in caplog.messages] == [True]


def test_each_command_that_needs_a_time_names_it_once(tmp_path, caplog):
    data, advice = b"srcIP,dstIP,seen\n::1,::2,2026-03-01 10:00\n", "columns: {time: seen}"
    replay(tmp_path, {"flows.csv": data})
    live = Live()
    live.read(data)
    live.read(data)
    mine(tmp_path)
    assert sum(advice in message for message in caplog.messages) == 2
    with pytest.raises(InputError, match=advice):
        mine(tmp_path, since="2026-03-01")
