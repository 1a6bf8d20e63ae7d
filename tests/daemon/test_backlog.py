import pytest

from flowminer.daemon.backlog import Backlog


@pytest.mark.parametrize(
    "steps",  # time, flows, unread bytes, waiting, slid
    [
        pytest.param([(0, 0, 0, False, False)], id="no files"),
        pytest.param([(0, 9, 0, False, False), (0.5, 9, 0, False, False), (1, 9, 0, False, True)], id="judged late"),
        pytest.param([(0, 9, 5, True, True), (1, 18, 0, False, False), (3, 18, 0, False, False)], id="no pane is due"),
        pytest.param([(0, 9, 7, True, True), (400, 9, 6, True, True), (900, 9, 0, False, True)], id="long"),
        pytest.param([(0, 9, 5, True, True), (200, 9, 6, True, True), (400, 9, 7, True, True)], id="endless"),
    ],
)
def test_paging_begins_at_the_last_step(steps):
    backlog = Backlog()
    for step in steps:
        assert not backlog.is_over
        backlog.observe(*step)
    assert backlog.is_over


def test_after_a_restart_pages_wait_for_the_backlog_but_not_long_for_a_slow_series():
    def resuming(*steps):
        backlog = Backlog()
        return [backlog.observe(*step) or backlog.progress(False, None).resuming for step in steps]

    read = [(0, 9, 7, True, True), (100, 9, 0, False, True), (101, 9, 0, False, False)]
    assert resuming(*read) == [True, True, False]
    assert resuming((0, 9, 0, True, False), (31, 9, 0, True, False)) == [True, False]
