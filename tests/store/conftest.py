import pytest

from flowminer.store.store import Store


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state ?#%"


@pytest.fixture
def reopen(folder):
    opened = []

    def reopen():
        if opened:
            opened.pop().close()
        opened.append(Store(folder))
        opened[0].open()
        return opened[0]

    yield reopen
    opened[0].close()
