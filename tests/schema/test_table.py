import numpy as np
import pytest

from flowminer.schema.table import distinct_numbers


@pytest.mark.parametrize(("kind", "values"), [(np.uint16, 9), (np.int64, 100_000), (np.float64, 30_000)])
def test_distinct_numbers_are_numbered_as_they_come(kind, values):
    rng = np.random.default_rng(values)
    numbers, skip = rng.integers(values, size=150_000).astype(kind), (rng.random(150_000) < 0.1).view(np.uint8)
    codes, seen = np.empty(len(numbers), np.int32), {}
    firsts = distinct_numbers(numbers, skip, codes, first=5)
    expected = [4 if out else 5 + seen.setdefault(n, len(seen)) for n, out in zip(numbers.tolist(), skip, strict=True)]
    assert codes.tolist() == expected and numbers[firsts].tolist() == list(seen)
