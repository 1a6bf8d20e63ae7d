import pytest

from flowminer.config import load


@pytest.fixture
def loaded(tmp_path):
    def read(text, **flags):
        (tmp_path / "flowminer.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "flowminer.yaml", flags)

    return read
