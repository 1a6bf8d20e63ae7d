from collections import Counter

import numpy as np
import pytest

from flowminer.alerts.census import KEPT_HASHES, Census
from flowminer.config import Config
from flowminer.formats.layout import Layout
from flowminer.formats.reader import read_lines

LONG_NAME = "an application whose name is too long to fit in a value"


def census_of(hosts):
    lines = [f"10.{host >> 16}.{host >> 8 & 255}.{host & 255},10.0.0.1,{LONG_NAME}\n" for host in hosts]
    data = "".join(["srcIP,dstIP,app\n", *lines]).encode()
    return Census.of(read_lines(data, Layout(), Config().reading, 0.0).flows, "flows")


@pytest.mark.parametrize("sources", [1200, KEPT_HASHES - 5, 40_000])
def test_merged_counts_agree_with_a_recount(sources):
    rng = np.random.default_rng(sources)
    hosts = rng.permutation([*range(sources), *rng.integers(0, 5, sources) ** 2 // 3]).tolist()
    census = census_of(hosts[:100])
    for start in range(100, len(hosts), 1000):
        census = Census.merged([census, census_of(hosts[start : start + 1000])])
    fields = census.open_fields({"dstIP": "10.0.0.1"})
    assert list(fields) == ["srcIP", "app"] and fields["app"]["top"] == [{"value": LONG_NAME, "share": 1.0}]
    found, exact = fields["srcIP"], sources <= KEPT_HASHES
    assert found["distinct"] == pytest.approx(sources, rel=0 if exact else 0.03)
    assert found.get("estimate") == (None if exact else "about")
    for top, (host, count) in zip(found["top"], Counter(hosts).most_common(4), strict=False):
        assert top == {"value": f"10.0.0.{host}", "share": pytest.approx(count / len(hosts), rel=0.001)}
