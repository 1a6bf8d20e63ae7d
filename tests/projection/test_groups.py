import numpy as np
import pytest

from flowminer.projection.groups import Groups
from flowminer.projection.tally import Counts
from flowminer.schema.fields import field_named
from flowminer.schema.values import text_values


@pytest.mark.parametrize("seed", range(10))
def test_the_leading_groups_are_the_first_of_all_in_order(seed):
    rng = np.random.default_rng(seed)
    keys = rng.permutation(np.unique(rng.integers(1, 6, (300, 3)).astype(np.uint64), axis=0))
    counts, most = rng.integers(1, 2 + seed, len(keys)), int(rng.integers(1, 150))
    leading = Groups(Counts(keys, counts), 0, {}).leading(most).counts
    expected = sorted(zip((-counts).tolist(), keys.tolist(), strict=True))[:most]
    assert list(zip((-leading.counts).tolist(), leading.keys.tolist(), strict=True)) == expected


def test_they_keep_only_their_own_long_texts():
    values, texts = text_values(field_named("url"), [f"https://example.net/{n}" for n in range(9)])
    assert list(Groups(Counts(values, np.arange(9)), 0, texts).leading(1).texts.values()) == ["https://example.net/8"]
