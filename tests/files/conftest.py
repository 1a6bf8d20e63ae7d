import pytest

from tests.files.following import Follower


@pytest.fixture
def follow():
    followers = []

    def start(*paths, exclude=()):
        followers.append(Follower(*paths, exclude=exclude))
        return followers[-1]

    yield start
    for follower in followers:
        follower.tailer.close()


@pytest.fixture
def live(tmp_path):
    return tmp_path / "flows.csv"


@pytest.fixture
def follower(follow, tmp_path):
    return follow(tmp_path)
