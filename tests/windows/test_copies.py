from collections import Counter

import numpy as np
import pytest

from flowminer.schema.fields import DST_IP, DST_PORT, SRC_IP, SRC_PORT
from flowminer.schema.flows import Flows
from flowminer.windows.copies import connections


@pytest.mark.parametrize(("rows", "values"), [(2, 100), (3000, 2), (3000, 8), (3000, 100)])
def test_connections_are_numbered_as_by_a_dict(rows, values):
    rng = np.random.default_rng(0)
    codes = (rng.integers(0, values, (4, rows)) + values * np.arange(4)[:, None] + 1).astype(np.int32)
    table = np.arange(3 * (4 * values + 1), dtype=np.uint64).reshape(-1, 3)
    panes, sources = rng.integers(0, 2, rows), np.arange(rows) % 3
    seen, numbers, expected = Counter(), {}, []
    for *connection, source in zip(*codes, panes, sources, strict=True):
        seen[*connection, source] += 1
        expected.append(numbers.setdefault((*connection, seen[*connection, source]), len(numbers)))
    assert connections(Flows((SRC_IP, DST_IP, SRC_PORT, DST_PORT), codes, table), panes, sources).tolist() == expected
