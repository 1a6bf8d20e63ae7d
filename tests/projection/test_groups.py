import numpy as np
import pytest

from flowminer.projection.groups import Groups
from flowminer.projection.tally import Counts


@pytest.mark.parametrize("seed", range(10))
def test_the_leading_groups_are_the_first_of_all_in_order(seed):
    rng = np.random.default_rng(seed)
    keys = rng.permutation(np.unique(rng.integers(1, 6, (300, 3)).astype(np.uint64), axis=0))
    counts, most = rng.integers(1, 2 + seed, len(keys)), int(rng.integers(1, 150))
    leading = Groups(Counts(keys, counts), 0, {}).leading(most).counts
    expected = sorted(zip((-counts).tolist(), keys.tolist(), strict=True))[:most]
    assert list(zip((-leading.counts).tolist(), leading.keys.tolist(), strict=True)) == expected
