import gzip
import os

import pytest

from flowminer.errors import InputError
from flowminer.files.discovery import find_files


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return [folder / name for name in names]


@pytest.mark.parametrize("pattern", ["", "*", "**"])
def test_a_folder_yields_flow_files_oldest_first(tmp_path, pattern):
    wanted = make(tmp_path, "A.TSV", "b/c.jsonl.zst", "flows.csv.2.gz", "flows.csv.1", "flows.csv")
    make(tmp_path, ".x.csv", ".git/x.csv", "README.md", "readme.txt", "a.truth.json", "x.csv.tmp", "x.tmp.csv")
    make(tmp_path, "x.csv.part", "~$x.csv", "x.csv~", "x.pcap", "nfcapd.current.17.csv")
    assert find_files([str(tmp_path / pattern)]) == wanted


def test_the_folders_of_nprobe_and_tstat(tmp_path):
    wanted = make(tmp_path, "n/2026/03/01/09/59.flows", "n/2026/03/01/10/00.flows")
    wanted += make(tmp_path, *(f"t/2026_03_01_10_00.out/log_{kind}" for kind in ("tcp_complete.gz", "udp_complete")))
    make(tmp_path, "n/2026/03/01/10/01.flows.temp", "t/2026_03_01_10_00.out/log_http_complete")
    assert find_files([str(tmp_path)]) == wanted


def test_a_file_given_by_name_is_read_whatever_its_name(tmp_path):
    (odd,) = make(tmp_path, ".odd [1]")
    os.mkfifo(tmp_path / "pipe")
    assert find_files([str(odd), str(tmp_path / "pipe")]) == [odd, tmp_path / "pipe"]


def test_a_link_and_its_target_come_once(tmp_path):
    (target,) = make(tmp_path, "z.csv")
    (tmp_path / "a.csv").symlink_to(target)
    (tmp_path / "dangling.csv").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    assert find_files([str(tmp_path), str(tmp_path / "*.csv")]) == [target]


def test_a_file_and_its_archive_come_once(tmp_path):
    plain, _ = make(tmp_path, "flows.csv.1", "flows.csv.1.gz")
    plain.with_suffix(".1.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert find_files([str(tmp_path)]) == [plain]


def test_an_archive_of_other_rows_is_kept(tmp_path):
    plain, archive = make(tmp_path, "flows.csv", "flows.csv.gz")
    archive.write_bytes(gzip.compress(b"other rows"))
    assert sorted(find_files([str(tmp_path)])) == [plain, archive]


def test_exclusions(tmp_path):
    flows, feed, *_ = make(tmp_path, "flows.csv", "feed.jsonl", "feed.jsonl.1.gz", "state/x.csv")
    assert find_files([str(tmp_path)], [feed, tmp_path / "state"]) == [flows]


@pytest.mark.parametrize(
    ("name", "why"),
    [("x.csv", "no such file"), ("*.csv", "no file matches"), ("", "no flow files"), ("a/*.csv", "there is no folder")],
)
def test_a_path_that_yields_nothing(tmp_path, name, why):
    with pytest.raises(InputError, match=why) as refusal:
        find_files([str(tmp_path / name)])
    assert str(refusal.value).startswith(str(tmp_path / name))
