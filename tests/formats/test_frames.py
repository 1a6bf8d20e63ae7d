import io
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pandas as pd
import polars as pl
import pytest

from flowminer.errors import InputError
from flowminer.formats import frames
from flowminer.formats.frames import read_frame, read_parquet
from flowminer.formats.options import ReadOptions
from flowminer.formats.reader import Reject
from flowminer.schema.fields import field_named
from tests.formats.reading import ROWS, gather, ms

OPTIONS = ReadOptions()
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
TYPED = pl.DataFrame(ROWS).cast(
    {"srcPort": pl.UInt16, "dstPort": pl.Float64, "rtt": pl.Float32, "dstIP": pl.Categorical}
)


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(ROWS),
        TYPED,
        TYPED.lazy(),
        TYPED.with_columns(note=pl.lit("a\nb"), tags=[1, 2]),
        TYPED.with_columns(pl.col("srcIP").cast(pl.Binary), rtt=pl.duration(microseconds=pl.col("rtt") * 1000)),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).set_index("srcIP"),
        pd.DataFrame(ROWS).astype({"srcPort": "Int64", "dstPort": float, "rtt": "Float64", "dstIP": "category"}),
        pd.DataFrame(ROWS).assign(srcPort=[40000, "40001"], srcIP=[ip_address(row["srcIP"]) for row in ROWS]),
    ],
)
def test_a_frame_reads_as_its_file(frame):
    outcome = gather(read_frame(frame, OPTIONS))
    assert (outcome.rows, outcome.rejected, outcome.skipped) == (ROWS, {}, 0)


@pytest.mark.parametrize("library", [pl, pd])
def test_nulls_and_bad_cells(library):
    columns = {"srcIP": [None, "::1", 'a,"\nb', "::2"], "dstPort": [1, None, 3, 4], "rtt": [float("nan"), None, 1, 2.5]}
    outcome = gather(read_frame(library.DataFrame(columns), OPTIONS))
    assert outcome.rows == [{"dstPort": "1"}, {"srcIP": "::1"}, {"srcIP": "::2", "dstPort": "4", "rtt": "2.5"}]
    assert (outcome.rejected, outcome.skipped) == ({"bad_address": 1}, 0)


@pytest.mark.parametrize("library", [pl, pd])
@pytest.mark.parametrize(("moment", "hour"), [(NOON, 12), (NOON.replace(tzinfo=None), 11)])
def test_datetimes(library, moment, hour):
    columns = {"time": [moment, None], "srcIP": ["::1"] * 2, "rtt": [timedelta(milliseconds=3)] * 2, "bytes": [7, 8]}
    outcome = gather(read_frame(library.DataFrame(columns), ReadOptions(timezone="Europe/Berlin", weight="bytes")))
    assert (outcome.times, outcome.numbers["bytes"], outcome.rows[0]["rtt"]) == (
        [ms(f"2026-03-01 {hour}:00")],
        [7],
        "3",
    )


@pytest.mark.parametrize("library", [pl, pd])
def test_empty_and_foreign_frames(library):
    assert [batch.lines for batch in read_frame(library.DataFrame(ROWS)[:0], OPTIONS)] == [0]
    with pytest.raises(InputError, match="saw name, age"):
        list(read_frame(library.DataFrame({"name": ["Ada"], "age": [36]}), OPTIONS))


def test_parquet_is_read_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "SLICE_ROWS", 4)
    path = tmp_path / "flows[1].parquet"
    pl.concat([TYPED] * 5).write_parquet(path)
    with path.open("rb") as file:
        for source in (path, str(path), file, io.BytesIO(path.read_bytes())):
            batches = list(read_parquet(source, OPTIONS))
            assert gather(batches).rows == ROWS * 5
            assert max(batch.lines for batch in batches) == 4


def test_typed_columns_as_fields_of_text():
    frame = pl.DataFrame({"vlan": [7.0, None], "up": [True, None], "day": [NOON.date()] * 2, "note": [" a\nb", '""']})
    options = ReadOptions(fields=tuple(map(field_named, frame.columns)))
    assert gather(read_frame(frame, options)).rows == [
        {"vlan": "7", "up": "true", "day": "2026-03-01", "note": "a\nb"},
        {"day": "2026-03-01", "note": '""'},
    ]


@pytest.mark.parametrize("time", [1772366400, 1772366400.0, 1772366400 * 10**9, 46082.5, "2026-03-01 12:00", NOON])
def test_times_and_units_of_any_type(time):
    frame = pl.DataFrame({"start": [time], "duration_ms": [1500], "srcIP": ["::1"], "rtt_s": [0.0137]})
    outcome = gather(read_frame(frame, ReadOptions(rtt_unit="us")))
    assert (outcome.times, outcome.rows[0]["rtt"]) == ([ms("2026-03-01 12:00:01.5")], "13700")


def test_a_bad_row_is_shown_and_a_total_is_skipped():
    frame = pl.DataFrame({"srcIP": ["::1", "::1", None, "Total"], "dstPort": [1, 70000, None, 3]})
    (batch,) = read_frame(frame, OPTIONS)
    assert (len(batch.flows), batch.skipped, batch.examples) == (1, 2, [Reject(2, "bad_port", "::1,70000", "dstPort")])


def test_a_cut_parquet_file_is_refused(tmp_path):
    path = tmp_path / "flows.parquet"
    TYPED.write_parquet(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        list(read_parquet(path, OPTIONS))
