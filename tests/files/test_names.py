from datetime import datetime
from itertools import pairwise

import pytest

from flowminer.files.names import age_of, series_of, stamp_of


@pytest.mark.parametrize(
    ("path", "series", "stamp"),
    [
        ("flowevent201901261500_cluster1.csv", "flowevent_cluster1.csv", "2019-01-26T15:00"),
        ("flowevent201901261500_cluster02.csv", "flowevent_cluster02.csv", "2019-01-26T15:00"),
        ("/flows.csv.1", "/flows.csv", None),
        ("a/flows.csv.2.gz", "a/flows.csv", None),
        ("FLOWS.CSV.2.GZ", "FLOWS.CSV", None),
        ("flows.3.csv.zst", "flows.csv", None),
        ("flows.csv-20260101", "flows.csv", None),
        ("flows.csv-2026010112.gz", "flows.csv", None),
        ("flows-20260101.csv", "flows.csv", None),
        ("flows-2026010112.csv", "flows.csv", "2026-01-01T12:00"),
        ("flows-20260231T1200.csv", "flows.csv", None),
        ("nfcapd.201901261500.csv", "nfcapd.csv", "2019-01-26T15:00"),
        ("nfcapd.201901261500", "nfcapd", "2019-01-26T15:00"),
        ("conn.00:00:00-01:00:00.log.gz", "conn.log", None),
        ("/z/2026-01-01/conn.23:00:00-00:00:00.log.gz", "/z/conn.log", "2026-01-01T23:00"),
        ("flows-2026-01-01T00-05.csv", "flows.csv", "2026-01-01T00:05"),
        ("flows_2026-01-01_00-05-30.csv", "flows.csv", "2026-01-01T00:05:30"),
        ("flows-2026-01-01T00:05:30+02:00.csv", "flows.csv", "2026-01-01T00:05:30+02:00"),
        ("20260101_0005_probe1.csv", "probe1.csv", "2026-01-01T00:05"),
        ("flows_1767225600.csv", "flows.csv", "2026-01-01T00:00Z"),
        ("flows_1767225600123.csv", "flows.csv", "2026-01-01T00:00Z"),
        (
            "2026/01/02/123456789012_vpcflowlogs_us-east-1_fl-1234abcd_20260102T1620Z_fe123456.log.gz",
            "123456789012_vpcflowlogs_us-east-1_fl-1234abcd.log",
            "2026-01-02T16:20Z",
        ),
        ("/d/year=2026/month=01/day=02/part-00017.csv", "/d/part.csv", None),
        ("/n/2026/060/10/nfcapd.202603011000+0100", "/n/nfcapd", "2026-03-01T10:00+01:00"),
        ("/n/2026/03/01/10/05.flows.gz", "/n/*.flows", "2026-03-01T10:05"),
        ("/t/2026_03_01_10_00.out/log_tcp_complete.gz", "/t/out/log_tcp_complete", None),
        ("10.0.0.1.csv", "10.0.0.1.csv", None),
        ("probe-001.csv", "probe-001.csv", None),
        ("cluster1_001.csv", "cluster1.csv", None),
        ("flows_192.168.001.002.csv", "flows_192.168.001.002.csv", None),
        ("vlan-100.csv", "vlan-100.csv", None),
    ],
)
def test_series_and_stamp(path, series, stamp):
    assert series_of(path) == series
    assert stamp_of(path) == (stamp and datetime.fromisoformat(stamp))


@pytest.mark.parametrize(
    "paths",
    [
        ["flows.csv.10.gz", "flows.csv.2.gz", "flows.csv.1", "flows.csv"],
        ["flows.csv-20251231", "flows.csv-20260101.gz", "flows.csv"],
        ["f-202512312355.csv", "f-202601010000.csv.gz", "f.csv"],
        ["2026/1/9/f.csv", "2026/1/10/f.csv"],
        ["part-9.csv", "part-10.csv"],
        ["flows-099.csv", "flows-100.csv"],
        ["flows_0999.csv", "flows_1000.csv"],
    ],
)
def test_one_series_oldest_first(paths):
    assert len({series_of(path) for path in paths}) == 1
    assert all(age_of(older) < age_of(newer) for older, newer in pairwise(paths))
