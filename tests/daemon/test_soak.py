import pytest

from benchmarks.soak import soak

pytestmark = pytest.mark.slow


def test_a_daemon_that_is_killed_again_and_again_writes_the_feed_of_replay(tmp_path):
    outcome = soak(tmp_path, kills=4)
    assert outcome.happened["resumes from state"] >= 3
    assert outcome.counted == outcome.rows
    assert outcome.feed.splitlines() == outcome.replayed.splitlines()
    assert b'"surge"' in outcome.feed and b'"resolved"' in outcome.feed
