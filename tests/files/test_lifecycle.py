import pytest

from flowminer.files.lifecycle import TRANSITIONS, Event, Lifecycle, Progress, after


def test_every_event_has_a_row_and_no_two_states_are_equal():
    assert set(TRANSITIONS) == set(Event)
    states = [state for kind in Lifecycle.__annotations__.values() for state in kind]
    assert len(set(states)) == len(states)


def test_an_illegal_event_is_refused():
    with pytest.raises(RuntimeError, match="TOOK_LINES"):
        after(Lifecycle(progress=Progress.DONE), Event.TOOK_LINES)
