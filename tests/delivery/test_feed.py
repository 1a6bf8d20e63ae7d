import gzip
import json
import os
import shutil
import time

import pytest

from flowminer.config import Feed
from flowminer.delivery import feed
from flowminer.delivery.feed import FeedWriter, feed_line
from flowminer.delivery.feed_file import FeedFile
from flowminer.errors import FlowminerError
from tests.delivery.receivers import alert, until

LINES = [f"{feed_line(alert(seq=seq))}\n".encode() for seq in range(1, 6)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "feed.jsonl"


def started(path, record=None, **route):
    writer = FeedWriter(Feed(path=path, **route), record)
    writer.start()
    return writer


def finish(writer):
    writer.stop()
    writer.join(time.monotonic() + 10)
    assert not writer.alive()


def test_a_line_is_ascii_whatever_the_text():
    odd = alert(summary="caf\xe9 \udc80 \u2028 \n \x1b[2J")
    assert feed_line(odd).isascii() and feed_line(odd).isprintable()
    assert json.loads(feed_line(odd)) == odd


@pytest.mark.parametrize("earlier", [b"", b"".join(LINES), b"another run's torn li"])
def test_a_crash_at_any_byte_leaves_each_line_once(path, earlier):
    path.write_bytes(earlier)
    file = FeedFile(path, None)
    mark = file.mark
    file.append(LINES[:2])
    written = path.read_bytes()
    kept = earlier + b"\n" if earlier.endswith(b"li") else earlier
    for cut in sorted({*range(len(earlier), len(written), 37), len(kept), len(kept + LINES[0]), len(written) - 1}):
        path.write_bytes(written[:cut])
        FeedFile(path, mark).append(LINES)
        assert path.read_bytes() == kept + b"".join(LINES)


def rename(path):
    path.rename(f"{path}.1")


def copytruncate(path):
    shutil.copy(path, f"{path}-20260101")
    path.write_bytes(b"")


def compress(path):
    path.with_name(f"{path.name}.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
def test_lines_in_a_copy_rotated_while_stopped_are_not_repeated(path, rotate, marked):
    file = FeedFile(path, None)
    if marked:
        file.append(LINES[:marked])
    mark = file.mark
    file.append(LINES[marked:3])
    rotate(path)
    FeedFile(path, mark).append(LINES[marked:])
    assert path.read_bytes() == b"".join(LINES[3:])


def test_a_crash_after_writing_to_the_file_that_followed_a_rotation(path):
    file = FeedFile(path, None)
    file.append(LINES[:2])
    mark = file.mark
    rename(path)
    file.append(LINES[2:4])
    FeedFile(path, mark).append(LINES[2:])
    assert path.read_bytes() == b"".join(LINES[2:])


def test_equal_lines_of_another_run_do_not_count_as_written(path):
    old, other = path.with_name("feed.jsonl.1"), path.with_name("feed-replay.jsonl")
    old.write_bytes(b"".join(LINES))
    os.utime(old, (0, 0))
    mark = FeedFile(path, None).mark
    other.write_bytes(b"".join(LINES))
    FeedFile(path, mark).append(LINES)
    assert path.read_bytes() == b"".join(LINES)


def test_lines_made_again_one_by_one_from_an_older_state_are_not_repeated(path):
    file = FeedFile(path, None)
    mark = file.mark
    file.append(LINES[:4])
    for line in LINES:
        file = FeedFile(path, mark) if line in LINES[::3] else file
        file.append([line])
        mark = file.mark
    assert path.read_bytes() == b"".join(LINES)


def test_only_released_lines_are_written_and_the_rest_survive_a_restart(path):
    writer = started(path)
    writer.queue([alert(seq=1)])
    writer.release()
    writer.queue([alert(seq=2)])
    finish(writer)
    assert path.read_bytes() == LINES[0]
    finish(started(path, writer.record()))
    assert path.read_bytes() == LINES[0] + LINES[1]


def test_a_record_can_leave_out_the_lines_that_are_not_released(path):
    writer = FeedWriter(Feed(path=path), None)
    writer.queue([alert(seq=1)])
    writer.release()
    writer.queue([alert(seq=2)])
    assert [len(writer.record(only_released).lines) for only_released in (True, False)] == [1, 2]


def test_the_route_chooses_lines_and_muted_ones_are_kept(path):
    writer = started(path, kinds=("surge",), min_severity="warning")
    writer.queue([alert("a", kind="drop"), alert("b", severity="info"), alert("c", muted="backup")])
    writer.release()
    finish(writer)
    assert [json.loads(line)["id"] for line in path.read_text().splitlines()] == ["c"]


def test_a_feed_that_cannot_be_made_is_refused_at_the_start(tmp_path):
    with pytest.raises(FlowminerError, match="No such file"):
        started(tmp_path / "missing" / "feed.jsonl")
    with pytest.raises(FlowminerError, match="Is a directory"):
        started(tmp_path)


def test_lines_wait_while_the_file_cannot_be_written(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    writer = started(folder / "feed.jsonl")
    shutil.rmtree(folder)
    writer.queue([alert(seq=1)])
    writer.release()
    assert "cannot write the feed" in until(writer.trouble)
    folder.mkdir()
    until(lambda: writer.trouble() is None)
    assert (folder / "feed.jsonl").read_bytes() == LINES[0]
    finish(writer)


def test_a_pipe_with_no_reader_keeps_the_newest_lines_and_counts_the_rest(path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_WAITING_BYTES", 2 * len(LINES[0]))
    monkeypatch.setattr(feed, "BLOCKED_SECONDS", 0)
    os.mkfifo(path)
    writer = started(path)
    writer.queue([alert(seq=1)])
    writer.release()
    assert "blocked" in until(writer.trouble)
    for seq in range(2, 6):
        writer.queue([alert(seq=seq)])
    writer.release()
    assert (writer.health().queued, writer.health().dropped) == (3, 2)
    with path.open("rb") as reader:
        assert [reader.readline() for _ in range(4)] == [LINES[0], *LINES[2:]]  # the first was already on its way
    finish(writer)
