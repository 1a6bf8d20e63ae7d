import pytest

from tests.files.following import HEADER, append, compress, rows

ROW = rows(10, 11)
OTHER_PROBE = ROW.replace(b"192.0.2.17", b"198.51.100.23")


@pytest.mark.parametrize("cut", range(1, len(ROW) - 1))
@pytest.mark.parametrize("found_so", [False, True])
def test_a_writer_that_pauses_for_minutes_in_mid_line(follower, live, cut, found_so):
    live.write_bytes(HEADER + rows(0, 10))
    got = b"" if found_so else follower.poll()
    append(live, ROW[:cut])
    assert got + follower.poll() + follower.poll(1800) == rows(0, 10)
    append(live, ROW[cut:])
    assert follower.poll() == ROW


def test_a_buffered_writer_may_pause_for_days_in_a_value_never_seen(follower, live):
    live.write_bytes(HEADER + rows(0, 10))
    follower.poll()
    append(live, (b"\n" * 4096 + rows(0, 5) + OTHER_PROBE[:-2])[-4096:])
    follower.poll()
    follower.restart()
    assert follower.poll() + follower.poll(3 * 86400) == b""
    append(live, OTHER_PROBE[-2:])
    assert follower.poll() == OTHER_PROBE


@pytest.mark.parametrize(("row", "seconds"), [(ROW, 2), (OTHER_PROBE, 30)])
def test_a_dropped_file_keeps_its_last_row(follower, live, row, seconds):
    live.write_bytes(HEADER + rows(0, 10) + row[:-1])
    assert follower.poll() + follower.poll(seconds - 1) == rows(0, 10)
    assert follower.poll(1) == row
    follower.restart()
    append(live, b"\n" + rows(11, 12))
    assert follower.poll() == rows(11, 12)


@pytest.mark.parametrize("finish", [compress, lambda live: live.rename(f"{live}.1"), lambda live: live.unlink()])
def test_a_finished_file_keeps_its_last_row(follower, live, finish):
    live.write_bytes(HEADER + rows(0, 5))
    follower.poll()
    append(live, rows(5, 11)[:-1])
    assert follower.poll() == rows(5, 10)
    finish(live)
    assert follower.poll() == ROW
    assert follower.poll(9999) == b""


def test_a_newer_file_of_the_series_finishes_the_older_in_order(follower, tmp_path):
    (tmp_path / "flows-202601010000.csv").write_bytes(HEADER + rows(0, 10)[:-1])
    (tmp_path / "flows-202601010005.csv").write_bytes(HEADER + rows(10, 20))
    assert follower.poll() == rows(0, 20)


def test_the_rest_of_a_fragment_is_no_row(follower, live):
    live.write_bytes(HEADER + rows(0, 10) + ROW[:1])
    assert follower.poll() + follower.poll(3600) == rows(0, 10) + b"1\n"
    append(live, ROW[1:] + rows(11, 12))
    assert follower.poll() == rows(11, 12)


def test_json_is_whole_when_its_braces_close(follower, live):
    live.write_bytes(b'{"a": {"b": 1}}\n{"a": {"b": 2}')
    assert follower.poll() + follower.poll(600) == b'{"a": {"b": 1}}\n'
    append(live, b"}")
    assert follower.poll() + follower.poll(60) == b'{"a": {"b": 2}}\n'


def test_a_rotation_starts_the_wait_again(follower, live):
    live.write_bytes(HEADER + rows(0, 10) + ROW[:-2])
    assert follower.poll() + follower.poll(1800) == rows(0, 10)
    old = live.rename(f"{live}.1")
    assert follower.poll() == b""
    append(old, ROW[-2:])
    assert follower.poll() == ROW
