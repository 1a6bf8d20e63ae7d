import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowminer.delivery.delivery import DeliveryRecord
from flowminer.delivery.feed import FeedRecord
from flowminer.delivery.feed_file import Mark
from flowminer.delivery.notice import Notice
from flowminer.delivery.outbox import OutboxRecord
from flowminer.files.holes import Hole
from flowminer.files.lifecycle import Lifecycle
from flowminer.files.stream import FileStat, Position, StreamRecord
from flowminer.files.tailer import TailerRecord
from flowminer.store.records import changes, decode
from tests.delivery.receivers import alert
from tests.store.states import state

TEXT = st.sampled_from(["", "a", "1", 'a/"b"', "caf\xe9", "/in/\udce9.csv", "\0"])
KEYS = st.integers(1, 12)
LARGE = st.integers(0, 2**64 - 1)
LABELS = st.dictionaries(TEXT, TEXT, max_size=2)
NOTICES = st.builds(Notice, TEXT, LABELS, LABELS, st.floats(0, 2e9), st.none() | st.floats(0, 2e9), st.booleans())
OUTBOXES = st.builds(
    OutboxRecord, st.dictionaries(TEXT, NOTICES, max_size=2), st.dictionaries(KEYS, NOTICES, max_size=2)
)
STREAMS = st.builds(
    StreamRecord,
    TEXT,
    st.builds(FileStat, TEXT, st.tuples(LARGE, LARGE), LARGE, st.integers()),
    st.builds(Position, LARGE, st.binary(), holes=st.lists(st.builds(Hole, LARGE, LARGE), max_size=2).map(tuple)),
    st.from_type(Lifecycle),
    st.lists(LARGE, max_size=2).map(tuple),
)
STATES = st.builds(
    state,
    st.dictionaries(TEXT, st.sampled_from([None, -math.inf, 2**70, ["\udce9", {"\udce9": 0.1}]]), max_size=2),
    tailer=st.builds(TailerRecord, KEYS, st.dictionaries(KEYS, STREAMS, max_size=3)),
    feed=st.builds(FeedRecord, st.none() | st.from_type(Mark), st.dictionaries(KEYS, TEXT, max_size=3)),
    delivery=st.builds(
        DeliveryRecord,
        st.booleans(),
        st.dictionaries(TEXT, OUTBOXES, max_size=2),
        st.lists(st.builds(alert, TEXT), max_size=1),
    ),
)


@pytest.mark.slow
@given(st.lists(STATES, min_size=1, max_size=3))
def test_the_changes_lead_from_any_state_to_any_other(states):
    rows, old = {}, None
    for new in states:
        rows = {key: value for key, value in (rows | dict(changes(old, new))).items() if value is not None}
        old = decode(rows)
        assert old == new
        assert all(f"{key}{value}".isascii() for key, value in rows.items())


def test_only_the_files_that_changed_are_encoded():
    def streams(offsets):
        file = FileStat("a.csv", (1, 2), 3, 4)
        made = {number: StreamRecord("a.csv", file, Position(at), Lifecycle(), ()) for number, at in offsets.items()}
        return state(tailer=TailerRecord(9, made))

    rows = dict(changes(streams({1: 5, 2: 5, 3: 5}), streams({1: 5, 2: 6})))
    assert {key: value is None for key, value in rows.items() if "streams" in key} == {
        '["tailer", "streams", 2]': False,
        '["tailer", "streams", 3]': True,
    }
