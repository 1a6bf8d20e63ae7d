from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import pytest

from flowminer.config import load
from flowminer.config.loading import MAX_FILE_BYTES
from flowminer.config.schedule import Schedule
from flowminer.config.values import Extent, FieldChoice
from flowminer.errors import ConfigError, UsageError
from flowminer.files.discovery import find_files
from flowminer.schema.fields import DEFAULT, DST_IP, DST_PORT, KNOWN, Field, field_named


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("min_support", "0.07", Fraction(7, 100)),
        ("min_support", "7 %", Fraction(7, 100)),
        ("min_support", "1e-3", Fraction(1, 1000)),
        ("learning", "1h30m", 5_400_000),
        ("learning", "2 Minutes 1.5 sec", 121_500),
        ("learning", "250ms", 250),
        ("window", "20,000 rows", Extent(20_000, rows=True)),
        ("exact", "yes", True),
        ("fields", "dstip, DSTPORT", FieldChoice((DST_IP, DST_PORT))),
        ("fields", "dstIP dstPort", FieldChoice((DST_IP, DST_PORT))),
        ("fields", "+Site name, +dstip", FieldChoice(added=(Field("Site name"), DST_IP))),
        ("fields", "['a,b']", FieldChoice((Field("a,b"),))),
        ("sampling", "1000", 1000),
        ("sampling", "1:512", 512),
        ("sampling", "{192.0.2.0/24: 1 in 100, '2001:db8::1': 7}", {"192.0.2.0/24": 100, "2001:db8::1": 7}),
        ("listen", "9000", ("127.0.0.1", 9000)),
        ("listen", "'[::1]:9000'", ("::1", 9000)),
        ("columns", "{srcIP: 3, dstIP: no}", {"srcIP": 3, "dstIP": "no"}),
        ("names", "{10.0.0.1: 22:30}", {"10.0.0.1": "22:30"}),
        ("mute", "", ()),
    ],
)
def test_values_as_people_write_them(loaded, key, text, value):
    assert getattr(loaded(f"{key}: {text}"), key) == value


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(loaded, encoding):
    assert loaded("names:\r\n  10.0.0.1: Büro\r\n".encode(encoding)).names == {"10.0.0.1": "Büro"}


def test_a_plus_adds_to_each_default(loaded):
    config, site = loaded("fields: +site, +action\nwhere: rack=7"), Field("site")
    assert config.encoding.fields == (*DEFAULT, site, field_named("action"))
    assert config.incident_encoding.fields == (*KNOWN, site)
    assert config.reading_to_mine.named_columns == (site, Field("rack"))
    assert loaded("fields: dstIP, +site").incident_encoding.fields == (DST_IP, site)


@pytest.mark.parametrize(
    ("text", "measure", "a_second"),
    [
        ("2Gbps", "bytes", 250e6),
        ("1.5 Mbit/s", "bytes", 187_500),
        ("500kpps", "packets", 5e5),
        ("9flows/s", "flows", 9),
    ],
)
def test_a_watch_with_a_limit(loaded, text, measure, a_second):
    config = loaded(f"watch: [{{match: dstIP=10.2.0.0/16, per: tenant, above: {text}}}]")
    (watch,) = config.watch
    assert (watch.above.measure, watch.above.a_second, watch.per) == (measure, a_second, Field("tenant"))
    assert config.reading.named_columns == (Field("tenant"),) and not config.share_watches


def test_the_first_entry_that_holds_gives_the_sensitivity(loaded):
    config = loaded("sensitivity: [{match: dstPort=53, level: low}, {match: proto=udp, kinds: surge, level: high}]")
    dns, ntp = {"dstPort": "53", "proto": "udp"}, {"dstPort": "123", "proto": "udp"}
    asked = [("surge", dns), ("surge", ntp), ("drop", ntp), ("surge", None), ("drop", None)]
    assert [config.level_for(*each) for each in asked] == ["low", "high", "normal", "high", "normal"]
    assert loaded("sensitivity: [{kinds: slow, level: high}]", sensitivity="low").level_for("slow", dns) == "low"


def test_one_value_stands_for_a_list(loaded):
    config = loaded("ignore: {dstPort: [22, 23]}\nalertmanagers: [{urls: 'http://localhost', kinds: frequent}]")
    assert [each.text for each in config.ignore] == ["dstPort=22,23"]
    assert config.alertmanagers[0].urls == ("http://localhost",)
    assert config.alertmanagers[0].takes("frequent", "info")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_suport: 1%", "min_suport: unknown key; did you mean min_support?"),
        ("severity: info", "severity: unknown key here; check its indentation"),
        ("min_support: 10", "min_support: 10 is more than all"),
        ("min_support: [1]", "min_support: must be one value"),
        ("min_count: 1.5", "min_count: must be a whole number"),
        ("learning: 600", "learning: '600' is not a duration with a unit"),
        ("listen: '::1'", "listen: '::1' is not an address"),
        ("timezone: Mars", "timezone: 'Mars' is not a time zone"),
        ("state_dir: ''", "state_dir: must be a path"),
        ('paths: ["a\\0"]', "paths[0]: must be a path"),
        ("names: {printer: 10.0.0.1}", "names.printer: 'printer' is not a value"),
        ("window: 100rows\nslide: 10s", "must both be times or both be rows"),
        ("since: 2026-02-01\nuntil: 2026-01-01", "since: must be before until"),
        ("mute: [{reason: x}]", "mute[0]: would mute everything"),
        ("mute: [{schedule: 22:00-24:30}]", "mute[0].schedule: '22:00-24:30' is not a schedule"),
        ("watch: [{severity: info}]", "watch[0].match: is required"),
        ("watch: [{match: proto=udp, per: dstIP}]", "watch[0]: per needs a limit in above"),
        ("watch: [{match: proto=udp, above: 1kpps, min_support: 1%}]", "watch[0]: give min_support or above, not both"),
        ("watch: [{match: proto=udp, above: 2GB}]", "watch[0].above: '2GB' is not a rate"),
        ("sampling: 0.001", "sampling: '0.001' is not a sampling rate"),
        ("sampling: {core: 100}", "sampling: 'core' is not a value"),
        ("sensitivity: loud", "sensitivity: must be 'low', 'normal' or 'high'"),
        ("sensitivity: [{match: proto=udp}]", "sensitivity[0].level: is required"),
        ("sensitivity: [{kinds: stale, level: low}]", "sensitivity[0].kinds[0]: must be"),
        (
            f"fields: {','.join(f'c{n}' for n in range(46))}",
            "name 46 columns besides the known fields, and the limit is 45",
        ),
        ("http: {username: a}", "http: username and password_file go together"),
        ("alertmanagers: [{urls: []}]", "alertmanagers[0].urls: needs at least one URL"),
        ("exact: true\nexact: false", "line 2: exact is given twice"),
        ("paths: *.csv", "line 1: put quotes around"),
        ("mute:\n\t- kinds: slow", "line 2: indent with spaces"),
        ("exact: true\nwindow:\xa060s\nslide: 1s", "line 2: a key needs a colon and a plain space"),
        ("min_support:1%", "a space after each colon"),
        (b"names: {10.0.0.1: B\xfcro}", "is not text in UTF-8"),
        pytest.param("- " * 1000, "nested too deeply", id="deep"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "over the limit", id="large"),
    ],
)
def test_a_mistake_is_named(loaded, text, message):
    with pytest.raises(ConfigError) as caught:
        loaded(text)
    (line,) = str(caught.value).splitlines()
    assert message in line


def test_all_mistakes_are_named_at_once(loaded):
    with pytest.raises(ConfigError) as caught:
        loaded("colour: red\nweight: kilos\nwindow: 60s\nslide: 7s\nsince: then\nmute: [{until: later}]")
    keys = {line.split(": ")[1] for line in str(caught.value).splitlines()}
    assert keys == {"colour", "weight", "slide", "since", "mute[0].until"}


@pytest.mark.parametrize(
    "entry",
    [
        "url: https://user:hunter2@localhost/",
        "url: https://user:hunter2/",
        "url: https://[hunter2]/",
        "url: localhost/hunter2",
        "https://localhost/hunter2",
        "password: hunter2",
        "password: *hunter2",
        "password: !hunter2",
        "password: !hunter2!x",
        "url:https://localhost/hunter2: x",
    ],
)
def test_no_secret_is_echoed(loaded, entry):
    with pytest.raises(ConfigError) as caught:
        loaded(f"webhooks:\n  - {entry}\n")
    assert "hunter2" not in str(caught.value)


def test_paths_start_at_the_file_and_flags_at_the_working_folder(loaded, tmp_path):
    text = (
        "paths: [in, /abs, ~/x]\nstate_dir: state\nfeed: out\nwebhooks: [{url_file: url}]\nhttp: {bearer_token_file: t}"
    )
    config = loaded(text)
    assert config.paths == (f"{tmp_path}/in", "/abs", str(Path.home() / "x"))
    files = config.state_dir, config.feed.path, config.webhooks[0].url_file, config.http.bearer_token_file
    assert files == tuple(tmp_path / name for name in ("state", "out", "url", "t"))
    config = loaded(text, paths=["here"], state_dir=Path("kept"))
    assert (config.paths, config.state_dir) == (("here",), Path("kept"))


def test_a_glob_beside_a_config_in_an_oddly_named_folder(tmp_path):
    (folder := tmp_path / "site[1]").mkdir()
    (folder / "a.csv").touch()
    (folder / "flowminer.yaml").write_text("paths: ['*.csv']")
    assert find_files(load(folder / "flowminer.yaml").paths) == [folder / "a.csv"]


def test_flags_over_the_file(loaded):
    text = "window: 60s\nslide: 20s\nfeed: {path: a, kinds: [surge]}"
    config = loaded(text, window="1000rows", feed=Path("b"), exact=None)
    assert config.extents(rows=False) == (Extent(1000, rows=True), Extent(100, rows=True))
    assert (config.feed.path, config.feed.kinds) == (Path("b"), ("surge",))
    assert loaded(text, feed=Path("-")).feed.path is None
    with pytest.raises(UsageError, match=r"^--slide: the window, 60s"):
        loaded(text, slide="7s")


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("Mon-Fri 22:00-06:00", ["2 22:00", "3 05:59", "5 23:00"], ["2 21:59", "3 06:00", "3 23:00", "5 05:00"]),
        ("sat, Sunday", ["3 00:00", "4 23:59"], ["2 23:59", "5 00:00"]),
        ("Fri-Mon 9:00 - 24:00", ["4 09:00", "5 23:59"], ["6 00:00", "6 10:00"]),
    ],
)
def test_schedules(text, inside, outside):
    """2 January 2026 is a Friday."""
    moments = {when: datetime.fromisoformat(f"2026-01-0{when}").replace(tzinfo=UTC) for when in inside + outside}
    assert [when for when, moment in moments.items() if Schedule.parse(text).holds(moment)] == inside
