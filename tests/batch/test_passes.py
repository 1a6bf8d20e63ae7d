"""Input that is too large to hold is mined exactly, and read again only as far as it must be."""

import random

import pytest

import flowminer
from flowminer.batch import datasets, files
from tests.batch import naive


def flows(seed, count, victim=0.0):
    """`victim` of them go to an address that otherwise gets one in 200."""
    rng = random.Random(seed)
    for _ in range(count):
        target = "10.9.9.9" if rng.random() < victim + 0.005 else f"10.2.{rng.randrange(3)}.{rng.randrange(60)}"
        yield {"dstIP": target, "dstPort": rng.choice(["53", "443"]), "rtt": str(rng.randrange(1, 9))}


@pytest.fixture
def parsed(monkeypatch, small_blocks):
    """The sizes of the blocks that were parsed."""
    sizes, real = [], files.read_block
    monkeypatch.setattr(files, "read_block", lambda data, *more: sizes.append(len(data)) or real(data, *more))
    monkeypatch.setattr(datasets, "KEPT_BYTES", 30_000)
    return sizes


def written(path, rows):
    path.write_text("".join(",".join(row) + "\n" for row in [rows[0], *map(dict.values, rows)]))
    return path


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("shares", "least", "most"),
    [((0, 0, 0, 0), 1, 1.05), ((0.8, 0, 0, 0), 1, 1.05), ((0, 0.8, 0, 0), 1.25, 1.45), ((0, 0, 0, 0.8), 1.75, 2.05)],
    ids=["steady", "a flood at first", "an early flood", "a late flood"],
)
def test_how_much_is_read_twice(shares, least, most, exact, parsed, tmp_path):
    rows = [row for seed, share in enumerate(shares) for row in flows(seed, 1500, share)]
    path = written(tmp_path / "flows.csv", rows)
    counts, total = naive.counted(rows, exact=exact, weight="flows")
    expected = naive.in_order(naive.frequent(counts, total, 0.1))
    assert naive.listed(flowminer.mine(path, 0.1, "frequent", exact=exact)) == expected
    assert least <= sum(parsed) / path.stat().st_size <= most


def test_a_change_is_noticed_though_the_second_pass_ends_early(parsed, tmp_path):
    first = written(tmp_path / "a.csv", [*flows(0, 1500)])
    written(tmp_path / "b.csv", [*flows(1, 1500, 0.8), *flows(2, 3000)])

    def progress(stage, done, size):
        if done == size:
            first.write_text(first.read_text().replace("10.2.1.", "10.2.x."))

    with pytest.raises(flowminer.InputError, match="changed between its two passes"):
        flowminer.mine(tmp_path, 0.1, progress=progress)
