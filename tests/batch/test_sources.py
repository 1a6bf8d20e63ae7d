"""Every kind of source gives the same patterns, and says what it could not read."""

import gzip
import io
import os
import threading

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import flowminer
from flowminer.batch import files
from flowminer.batch.files import StoredFile
from flowminer.files.stored import MAX_LINE_BYTES
from tests.conftest import ROOT

SAMPLE = ROOT / "sample_flows" / "six_columns.csv"
HEADER, *LINES = SAMPLE.read_text().splitlines(keepends=True)


def written(path, data):
    path.write_bytes(data)
    return path


def halves(folder):
    for name, lines in (("a.csv", LINES[:1000]), ("b.csv", LINES[1000:])):
        (folder / name).write_text("".join([HEADER, *lines]))
    return folder


def parquet(folder):
    pl.read_csv(SAMPLE).write_parquet(folder / "flows.parquet")
    return folder / "flows.parquet"


def pipe(folder):
    os.mkfifo(folder / "pipe")
    threading.Thread(target=written, args=(folder / "pipe", SAMPLE.read_bytes()), daemon=True).start()
    return folder / "pipe"


SOURCES = {
    "string": lambda folder: str(SAMPLE),
    "folder": halves,
    "glob": lambda folder: f"{halves(folder)}/*.csv",
    "list": lambda folder: [halves(folder) / "b.csv", str(folder / "a.csv")],
    "generator of paths": lambda folder: halves(folder).glob("*.csv"),
    "the same file twice": lambda folder: [SAMPLE, SAMPLE],
    "gzip": lambda folder: written(folder / "flows.csv.gz", gzip.compress(SAMPLE.read_bytes())),
    "no last newline": lambda folder: written(folder / "flows.csv", SAMPLE.read_bytes().rstrip()),
    "pipe": pipe,
    "parquet": parquet,
    "polars": lambda folder: pl.read_csv(SAMPLE),
    "lazy": lambda folder: pl.scan_csv(SAMPLE),
    "pandas": lambda folder: pd.read_csv(SAMPLE),
    "arrow": lambda folder: pa.table(pl.read_csv(SAMPLE)),
}


@pytest.mark.parametrize("name", SOURCES)
def test_sources_agree(name, tmp_path, request):
    expected = list(flowminer.mine(SAMPLE, "2%"))
    request.getfixturevalue("small_blocks")
    assert list(flowminer.mine(SOURCES[name](tmp_path), "2%")) == expected


def test_a_list_of_bare_folder_names_is_paths(tmp_path, monkeypatch):
    (tmp_path / "monday").mkdir()
    halves(tmp_path / "monday")
    monkeypatch.chdir(tmp_path)
    assert flowminer.mine(["monday"]).total == len(LINES)


@pytest.mark.parametrize(
    "source", [42, None, b"a.csv", {"srcIP": ["10.0.0.1"]}, io.StringIO("a b\n"), ["milk bread", "milk"], [1, 2]]
)
def test_what_would_be_misread_as_transactions_is_refused(source):
    with pytest.raises(flowminer.UsageError):
        flowminer.mine(source)


def test_missing_values_are_no_items():
    found = flowminer.mine([[7, None], (7, float("nan")), {"size": None, "kind": "x"}, []], min_count=1)
    assert [(each.pattern, each.support) for each in found] == [(["7"], 0.5), (["kind=x"], 0.25)]


def test_skipped_lines_and_files_are_told(tmp_path, caplog):
    (halves(tmp_path) / "c.csv").write_text("name,age\nx,3\n")
    with (tmp_path / "b.csv").open("a") as file:
        file.write("torn,1\n")
    found = flowminer.mine(tmp_path)
    assert list(found) == list(flowminer.mine(SAMPLE))
    assert (found.rejected, list(found.refused)) == ({"too_few_columns": 1}, [str(tmp_path / "c.csv")])
    assert "saw name, age" in caplog.text
    assert f"b.csv:{len(LINES) - 998}: too_few_columns" in caplog.text
    assert "1 lines rejected, 1 files refused" in repr(found)


@pytest.mark.parametrize("baskets", [False, True])
def test_a_damaged_archive_does_not_stop_the_others(baskets, tmp_path, small_blocks):
    bad = written(tmp_path / "a.csv.gz", gzip.compress(b"x")[:10] + b"\xff" * 50)
    found = flowminer.mine([bad, SAMPLE], baskets=baskets)
    assert (found.total, list(found.refused)) == (len(LINES) + baskets, [str(bad)])
    with pytest.raises(flowminer.InputError, match=r"a\.csv\.gz"):
        flowminer.mine(bad, baskets=baskets)


def test_a_basket_past_the_line_limit_is_not_cut_silently(tmp_path):
    with pytest.raises(flowminer.InputError, match="over the limit of 1 MiB"):
        flowminer.mine(written(tmp_path / "baskets", b"a " * MAX_LINE_BYTES + b"z\nz\n"), baskets=True)


def test_a_file_that_grows_is_read_again_as_it_was(tmp_path, small_blocks):
    path = written(tmp_path / "flows.csv", SAMPLE.read_bytes().rstrip())
    (file,) = StoredFile.find([str(path)])
    first = list(file.blocks())
    path.write_bytes(SAMPLE.read_bytes().rstrip() + b"7\n" + SAMPLE.read_bytes())
    assert list(file.blocks()) == first


@pytest.mark.parametrize("baskets", [False, True])
def test_a_file_that_changes_between_the_passes(baskets, tmp_path, small_blocks, monkeypatch):
    data = SAMPLE.read_bytes()
    expected = list(flowminer.mine(SAMPLE, baskets=baskets, min_count=1, max_length=1))
    path = written(tmp_path / "flows.csv", data)
    real = StoredFile.blocks

    def after_the_first_pass(content):
        def blocks(self):
            yield from real(self)
            path.write_bytes(content)

        path.write_bytes(data)
        monkeypatch.setattr(StoredFile, "blocks", blocks)
        return flowminer.mine(path, baskets=baskets, min_count=1, max_length=1)

    assert list(after_the_first_pass(data * 2)) == expected
    for content in (data[:5000], data.replace(b".", b"x")):
        with pytest.raises(flowminer.InputError, match="changed between its two passes"):
            after_the_first_pass(content)


def test_no_room_to_keep_a_pipe_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SpooledTemporaryFile", lambda size: open("/dev/full", "wb", 0))  # noqa: SIM115
    with pytest.raises(flowminer.FlowminerError, match="No space left on device; set TMPDIR"):
        flowminer.mine([SAMPLE, pipe(tmp_path)])


def test_since_and_until(tmp_path):
    timed = SAMPLE.with_name("incident.csv")
    wanted = sum("T09:05:" in line for line in timed.read_text().splitlines())
    assert flowminer.mine(timed, since="2026-01-01T10:05+01:00", until="2026-01-01 09:06").total == wanted
    assert flowminer.mine(SAMPLE.with_name("clusters"), since="2026-01-02").total == 0
    with pytest.raises(flowminer.InputError, match="no time column"):
        flowminer.mine(SAMPLE, since="2026-01-01")
