"""What the page says of files that cannot be read, and what becomes of them once the cause is mended."""

import html
import re

import pytest

from tests.daemon.process import HEADER, flows

pytestmark = pytest.mark.slow


def notices(daemon):
    """The text of the page above its panels."""
    return html.unescape(re.sub(r"<[^>]+>", "", daemon.get("/").text.partition('class="panel')[0]))


def test_faults_are_named_until_they_are_mended(daemon):
    folder, missing, captures = daemon.file.parent, daemon.folder / "missing", daemon.folder / "captures"
    captures.mkdir()
    (captures / "a.pcap").touch()
    daemon.write(HEADER + flows(0, 90))
    settings = {"learning": "1m", "paths": [folder, missing, captures]}
    daemon.configure(**settings)
    daemon.start()
    daemon.until(lambda: daemon.metric("baseline_learned_ratio") == 1)
    assert f"{missing}: no such file or folder" in notices(daemon)
    assert f"{captures}: no flow files in this folder: names such as 'a.pcap'" in notices(daemon)
    assert daemon.metric("empty_paths") == 2

    settings["paths"], total = [folder], 1800
    daemon.configure(**settings)
    daemon.reload()
    daemon.until(lambda: "All quiet" in notices(daemon))

    times, small, large = folder / "times.csv", folder / "small.csv", folder / "large.csv"
    times.write_text(HEADER + "soon,10.0.0.1,1,10.0.0.2,2,1,10.0.0.1\n" * 3000)
    small.write_text("von,nach\n" + "10.0.0.1,10.0.0.2\n" * 19)
    large.write_text("de,vers\n" + "10.0.0.1,10.0.0.2\n" * 500)
    daemon.until(lambda: daemon.metric("refused_files") == 3)
    text = notices(daemon)
    assert "All quiet" not in text
    assert re.search(
        rf"{times}: 3,000 of its 3,001 lines .* bad_time in the column time: .*`columns`.* Line 2 is: soon,10", text
    )
    assert re.search(rf"{small}: no flow columns: saw von, nach; .*`columns`.* Line 1 is: von,nach", text)

    with small.open("a") as file:
        file.write("10.0.0.1,10.0.0.3\n")
    daemon.configure(**settings, columns={"srcIP": "von", "dstIP": "nach"})
    daemon.reload()
    daemon.until(lambda: daemon.metric("flows_total") == total + 20 and str(small) not in notices(daemon))

    daemon.stop()
    daemon.configure(**settings, columns={"srcIP": "de", "dstIP": "vers"})
    daemon.start()
    daemon.until(lambda: daemon.metric("flows_total") == total + 520 and daemon.metric("refused_files") == 1)

    times.write_text(HEADER + flows(90, 91))
    daemon.until(lambda: daemon.metric("flows_total") == total + 540 and not daemon.metric("refused_files"))
    (folder / "notes.txt").write_text("to do\n")
    daemon.until(lambda: "notes.txt" in notices(daemon))
    (folder / "notes.txt").unlink()
    daemon.until(lambda: "Not read" not in notices(daemon))
    assert daemon.metric("flows_total") == total + 540
