import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

import flowminer
from flowminer import History
from flowminer.config import load
from flowminer.engine.recording import Recording
from flowminer.store.history import recorder as recording
from flowminer.store.history import segments, upkeep
from flowminer.store.history.reader import Selection, Snapshot
from tests.history.recording import START, commit, counts, made_up, panes_of, record, recorder_in

FLOWS = made_up(3000, 600)
PANES = panes_of(FLOWS)


def total(folder, **options):
    return flowminer.top(History(folder), "dstIP", **options).total


def rows(panes):
    return sum(pane.rows for pane in panes)


@pytest.mark.slow
def test_past_its_size_the_oldest_rows_are_thinned_and_shares_stay_true(tmp_path):
    flows = made_up(900_000, 12 * 3600, seed=1)
    recorder = record(tmp_path, flows, at_a_time=1, seconds=600, max_size="5MB")
    assert 3e6 < sum(file.stat().st_size for file in recorder.folder.iterdir()) <= 5e6
    for by, weight in [("dstIP", "flows"), ("srcIP", "flows"), ("dstIP", "bytes"), ("srcIP", "bytes")]:
        found = flowminer.top(History(tmp_path), by, weight=weight)
        assert found.estimated and '"estimated": true' in next(found.json_lines(1))
        true = flows.group_by(by).agg(n=pl.col("bytes").sum() if weight == "bytes" else pl.len())
        large = true.with_columns(pl.col("n") / pl.col("n").sum()).filter(pl.col("n") > 0.01)
        shares = {value: count / found.total for (value,), count in counts(found, [by]).items()}
        assert len(large) > 5 and all(shares[value] == pytest.approx(share, rel=0.1) for value, share in large.rows())
    lately = flowminer.top(History(tmp_path), "dstIP", since=str(START + 11.5 * 3600))
    assert (lately.estimated, lately.total) == (False, len(flows.filter(pl.col("time") >= START + 11.5 * 3600)))


def test_flows_older_than_keep_are_dropped(tmp_path):
    record(tmp_path, FLOWS, at_a_time=1, keep="200s")
    assert total(tmp_path, until=str(START + 380)) == 0
    assert total(tmp_path, since=str(START + 400)) == rows(PANES[40:])


def test_only_its_owner_can_read_it_and_other_tools_count_each_row_once(tmp_path):
    old = os.umask(0)
    try:
        recorder = record(tmp_path, FLOWS, at_a_time=1)
    finally:
        os.umask(old)
    files = list(recorder.folder.iterdir())
    assert not any(path.stat().st_mode & 0o077 for path in (recorder.folder, *files))
    assert len(files) < 10 and sum(pl.read_parquet(file)["bytes"].sum() for file in files) == FLOWS["bytes"].sum()


@pytest.mark.parametrize("committed", [False, True])
def test_a_kill_between_a_write_and_its_publication(tmp_path, committed):
    recorder = recorder_in(tmp_path, state := Recording())
    commit(recorder, PANES[:10])
    recorder.show_open(PANES[10:12])
    state.waiting += PANES[10:20]
    recorder.write(can_commit=True)
    assert total(tmp_path) == rows(PANES[:12])
    recorder = recorder_in(tmp_path, state if committed else Recording(written=1))
    assert total(tmp_path) == rows(PANES[: 20 if committed else 12])
    commit(recorder, PANES[20 if committed else 10 :])
    assert total(tmp_path) == len(FLOWS)


def test_a_kill_in_the_middle_of_a_merge(tmp_path, monkeypatch):
    recorder = recorder_in(tmp_path, state := Recording())
    for pane in PANES:
        commit(recorder, [pane])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "unlink", lambda *_, **__: exit())
        patch.setattr("pathlib.Path.unlink", lambda *_, **__: exit())
        recorder.keeper.tidy()
    assert len(os.listdir(recorder.folder)) == len(PANES) + 1
    assert total(tmp_path) == len(FLOWS)
    recorder_in(tmp_path, state)
    assert (len(os.listdir(recorder.folder)), total(tmp_path)) == (1, len(FLOWS))


def test_input_that_a_new_state_reads_again_is_not_doubled(tmp_path):
    commit(recorder_in(tmp_path), PANES[:30])
    commit(recorder_in(tmp_path), PANES)
    assert total(tmp_path) == len(FLOWS)


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_merge_that_fails_halfway_loses_no_row(tmp_path, monkeypatch):
    recorder, unlink = recorder_in(tmp_path), Path.unlink
    for pane in PANES[:10]:
        commit(recorder, [pane])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="space"):
        patch.setattr(Path, "unlink", lambda path, **_: unlink(path) if "1-0" in path.name else no_room())
        recorder.keeper.tidy()
    for pane in PANES[10:]:
        commit(recorder, [pane])
    recorder.keeper.tidy()
    assert total(tmp_path) == len(FLOWS)


def test_a_keeper_that_is_stopped_in_mid_merge_leaves_the_folder_to_the_next(tmp_path, monkeypatch):
    recorder, rewrite = recorder_in(tmp_path), upkeep.rewrite
    for pane in PANES:
        commit(recorder, [pane])
    before = segments.current(os.listdir(recorder.folder))
    monkeypatch.setattr(recorder.keeper._thread, "join", lambda _: None)
    monkeypatch.setattr(upkeep, "rewrite", lambda task: recorder.keeper.stop() or rewrite(task))
    recorder.keeper.tidy()
    assert segments.current(os.listdir(recorder.folder)) == before


def test_a_large_write_is_divided_between_connections_and_fails_as_a_whole(tmp_path, monkeypatch):
    copied = pl.concat([FLOWS.with_columns(erspanip=pl.lit(f"192.0.2.{n}")) for n in range(3)]).sort("time")
    monkeypatch.setattr(recording, "_MOST_NEW_ROWS", 1300)
    recorder, outcomes = recorder_in(tmp_path), iter([lambda _: None] * 4 + [no_room])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: next(outcomes)(file))
        commit(recorder, panes_of(copied))
    assert (os.listdir(recorder.folder), recorder.health().lost) == ([], len(copied))
    commit(recorder, panes_of(copied))
    files = [pl.read_parquet(file)["copy"].to_list() for file in recorder.folder.iterdir()]
    assert len(files) == 7 and all(copies == [0, 1, 2] * (len(copies) // 3) for copies in files)
    assert sum(map(len, files)) == len(copied)


def test_a_bug_in_writing_stops_only_the_history(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recording, "rows_of", lambda *_: 1 // 0)
    commit(recorder := recorder_in(tmp_path), PANES)
    assert recorder.health().lost == len(FLOWS) and "ZeroDivisionError" in caplog.text


def test_a_sample_gives_ten_minutes_as_many_rows_in_many_files_as_in_one(tmp_path):
    panes, recorder = panes_of(made_up(24_000, 1200), seconds=20), recorder_in(tmp_path)
    for some in (panes[:30], *([pane] for pane in panes[30:])):
        commit(recorder, some)
    with Snapshot.of(recorder.folder) as snapshot:
        sample = pl.concat(snapshot.frames(Selection(times=True, resolution=10)))
    later = (sample["time"].to_physical() >= (START + 600) * 1000).mean()
    assert 1 / 3 < later < 2 / 3 and sample["flows"].sum() == pytest.approx(24_000, rel=0.1)


@pytest.mark.parametrize(
    "failure", [(os, "fsync", no_room), (shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20, total=1 << 40))]
)
def test_a_full_disk_leaves_a_gap_that_queries_tell_of(tmp_path, monkeypatch, caplog, failure):
    recorder = recorder_in(tmp_path)
    commit(recorder, PANES[:10])
    with monkeypatch.context() as patch:
        patch.setattr(*failure)
        commit(recorder, PANES[10:20])
    assert "has stopped" in recorder.health().trouble and len(os.listdir(recorder.folder)) == 1
    commit(recorder, PANES[20:])
    assert (recorder.health().trouble, recorder.health().lost) == (None, rows(PANES[10:20]))
    assert total(tmp_path) == len(FLOWS) - rows(PANES[10:20])
    assert "lacks flows from 2026-01-01T00:01:40" in caplog.text


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:50] + bytes(600) + data[650:]])
def test_a_damaged_file_is_named_and_the_others_are_read(tmp_path, damage):
    recorder = recorder_in(tmp_path, state := Recording())
    for some in (PANES[:1], *(PANES[first : first + 6] for first in range(1, len(PANES), 6))):
        commit(recorder, some)
    first = min(recorder.folder.iterdir())
    first.write_bytes(damage(first.read_bytes()))
    found = flowminer.top(History(tmp_path), "srcIP", since=str(START + 1))
    assert (found.total, list(found.refused)) == (rows(PANES[1:]), [str(first)])
    recorder = recorder_in(tmp_path, state)
    recorder.keeper.tidy()
    assert first.name in recorder.health().trouble and total(tmp_path) == rows(PANES[1:])


def test_the_files_of_a_newer_release_are_left_alone(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(segments, "FORMAT", segments.FORMAT + 1)
        commit(recorder := recorder_in(tmp_path), PANES[:5])
    before = os.listdir(recorder.folder)
    commit(recorder := recorder_in(tmp_path, Recording(written=1)), PANES[5:])
    assert "newer flowminer" in recorder.health().trouble and os.listdir(recorder.folder) == before


@pytest.mark.parametrize(
    ("text", "size"),
    [("history: off", None), ("history: {max_size: 1.5 GiB}", 3 << 29), ("history:", 2e9), ("{}", 2e9)],
)
def test_the_setting(tmp_path, text, size):
    (file := tmp_path / "config.yaml").write_text(text)
    history = load(file).history
    assert (history and history.max_size) == size


def test_the_files_of_format_1_still_open():
    history = History(Path(__file__).parent / "stored/format1")
    found = flowminer.top(history, "copy", weight="bytes", where="dstIP=2001:db8::1")
    assert (total(history.state_dir), found.total, found.groups) == (200, 2450, 3)
