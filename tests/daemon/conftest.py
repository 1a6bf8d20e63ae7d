import pytest

from tests.daemon.process import Daemon
from tests.delivery.receivers import Hook


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path) as daemon:
        yield daemon


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook
