from itertools import pairwise

import numpy as np
import pytest

from flowminer.schema.columns import concatenate, join, split
from flowminer.schema.fields import DST_PORT, PROTO, SRC_PORT
from flowminer.schema.flows import Flows

FIELDS = (SRC_PORT, DST_PORT, PROTO)


def made_up(rng):
    """Its table repeats some values, and has others that no row uses."""
    fields, rows = tuple(FIELDS[place] for place in rng.permutation(3)[: rng.integers(1, 4)]), rng.integers(30)
    values = np.zeros((20, 3), np.uint64)
    values[1:, 0] = rng.integers(1, 12, 19)
    codes = rng.integers(20, size=(len(fields), rows), dtype=np.int32)
    return Flows(fields, codes, values, {}, rng.integers(99, size=rows), {"bytes": rng.integers(99, size=rows)})


def rows_of(flows):
    columns = [flows.values[flows.column(field), 0] for field in FIELDS]
    return list(zip(*columns, flows.time, flows.numbers["bytes"], strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_rows_stay_the_same_when_they_are_put_together_and_split(seed):
    rng = np.random.default_rng(seed)
    parts = [made_up(rng) for _ in range(rng.integers(1, 5))]
    rows = [row for part in parts for row in rows_of(part)]
    assert rows_of(concatenate(parts)) == rows_of(join(parts)) == rows
    assert sorted(join(parts).values[:, 0]) == sorted({0, *(value for row in rows for value in row[:3])})
    starts = [0, *sorted(rng.integers(len(rows) + 1, size=3).tolist())]
    for flows, (start, stop) in zip(split(concatenate(parts), starts), pairwise([*starts, None]), strict=True):
        assert rows_of(flows) == rows[start:stop]
        assert set(flows.values[:, 0]) == {0, *(value for row in rows[start:stop] for value in row[:3])}
