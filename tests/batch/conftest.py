import pytest

from flowminer.batch import baskets, datasets, files, passes
from flowminer.formats.baskets import objects


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file go the way of one larger than memory: many blocks, merged in a tree, and read twice."""
    monkeypatch.setattr(files, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(datasets, "KEPT_BYTES", 0)
    monkeypatch.setattr(datasets, "_MERGED_AT_ONCE", 2)
    monkeypatch.setattr(passes, "_FLOWS_PER_CHECK", 100)
    monkeypatch.setattr(baskets, "_KEPT_ITEMS", 0)
    monkeypatch.setattr(objects, "_BASKETS_AT_ONCE", 7)
