import gzip
import io
import shutil
import subprocess

import pytest

import flowminer
from flowminer.errors import InputError
from flowminer.files.stored import read_blocks
from tests.delivery.receivers import until
from tests.files.netflow import free_udp_port, is_bound, send

START, FLOWS = 1_767_225_600, 600
NAME = "nfcapd.202601010000"


@pytest.fixture(scope="module")
def capture(tmp_path_factory, program):
    """The content of a file that the real nfcapd wrote. It prints each flow, which tells when it has them all."""
    folder, port = tmp_path_factory.mktemp("nfcapd"), free_udp_port()
    command = [
        "stdbuf",
        "-oL",
        program("nfcapd"),
        "-E",
        "-b",
        "127.0.0.1",
        "-p",
        str(port),
        "-t",
        "86400",
        "-w",
        folder,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as collector:
        try:
            until(lambda: is_bound(port))
            send(port, ((START + n // 30, f"10.0.{n // 250}.{n % 250}", "10.1.0.1", 3_000_000) for n in range(FLOWS)))
            next(line for line in collector.stdout if "10.0.2.99" in line)
        finally:
            collector.terminate()
            collector.communicate()
    return max((path.read_bytes() for path in folder.iterdir()), key=len)


def test_a_folder_is_mined_without_its_current_file(tmp_path, capture):
    for name in (NAME, "nfcapd.current.4711", "2026/01/01/nfcapd.202601010005+0100"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(capture)
    found = flowminer.mine(tmp_path, min_support=0.9, weight="bytes", until="2026-01-01T00:00:10Z")
    (pattern,) = found.to_polars().to_dicts()
    assert (found.total, found.rejected, found.refused) == (2 * 300 * 3_000_000, {}, {})
    assert {"10.1.0.1", "443", "tcp", "127.0.0.1"} <= set(pattern.values())


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_content_that_is_in_no_file_of_its_own(capture, packed):
    assert b"".join(read_blocks(io.BytesIO(packed(capture)), "in")).count(b",10.1.0.1,") == FLOWS


def test_a_cut_file_is_an_error(capture):
    with pytest.raises(InputError, match="in: nfdump cannot read all of it"):
        list(read_blocks(io.BytesIO(capture[:-300]), "in"))


def test_each_row_comes_once_through_copying_renaming_and_restarts(follower, tmp_path, capture):
    current = tmp_path / "nfcapd.current.4711"
    current.write_bytes(capture)
    assert follower.poll() == b""
    current.rename(tmp_path / NAME)
    follower.scan()
    got = follower.tailer.read(str(tmp_path / "nfcapd"), 5000).data
    follower.restart()
    got += follower.poll()
    follower.restart()
    assert got.count(b",10.1.0.1,") == len(set(got.splitlines())) - 1 == FLOWS
    (copied := tmp_path / "nfcapd.202601010005").write_bytes(capture[:1000])
    assert (follower.poll(), follower.tailer.unreadable) == (b"", {})
    copied.write_bytes(capture)
    assert follower.poll() == got


def test_without_nfdump_the_message_says_what_to_install(follower, tmp_path, capture, monkeypatch):
    for name in (NAME, "nfcapd.202601010005"):
        (tmp_path / name).write_bytes(capture)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert shutil.which("nfdump") is None
        with pytest.raises(InputError, match=rf"^\S+{NAME} and 1 more: .*apt install nfdump`$"):
            flowminer.mine(tmp_path)
        assert follower.poll() == b""
        assert "apt install nfdump" in follower.tailer.unreadable[str(tmp_path / NAME)]
    assert (follower.poll().count(b",10.1.0.1,"), follower.tailer.unreadable) == (2 * FLOWS, {})
