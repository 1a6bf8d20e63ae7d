from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from flowminer.delivery import outbox
from flowminer.delivery.notice import Notice
from flowminer.delivery.outbox import Outbox
from tests.delivery.receivers import alert

STEPS = st.tuples(st.sampled_from(["flip"] * 4 + ["send", "refuse", "postpone", "restart"]), st.sampled_from("abc"))


@given(steps=st.lists(STEPS, min_size=20, max_size=80))
@mock.patch.multiple(outbox, MAX_NOTICES=4, MAX_BATCH=1)
def test_starts_and_ends_alternate_whatever_is_dropped(steps):
    box, open_there = Outbox(), set()

    def send():
        for number, notice in box.due(1).items():
            assert (notice.id in open_there) == (notice.ended is not None)
            open_there.symmetric_difference_update({notice.id})
            box.remove([number])

    for now, (step, name) in enumerate(steps):
        if step == "flip" and name in box.firing:
            box.add(box.firing[name].resolved("recovered", now))
        elif step == "flip":
            box.add(Notice.firing(alert(name), {}, now))
        elif step == "send":
            send()
        elif step == "refuse":
            for number in [number for number, notice in box.due(1).items() if notice.ended is None]:
                box.withdraw(number)
        elif step == "postpone":
            box.postpone(name)
        else:
            box = Outbox(box.record())
        while box.drop_surplus():
            pass
        box.release()
        assert len(box.queue) <= 1 + 2 * 3
    while box.queue:
        send()
    assert open_there == set(box.firing)


@mock.patch.multiple(outbox, MAX_NOTICES=4, MAX_BATCH=0)
def test_a_full_outbox_gives_up_the_least_severe_alert_first():
    box = Outbox()
    for name, severity in [("a", "critical"), ("b", "info"), ("c", "info")]:
        box.add(Notice.firing(alert(name, severity=severity), {}, 0))
        box.add(box.firing[name].resolved("recovered", 1))
    assert box.drop_surplus() and not box.drop_surplus()
    assert [notice.id for notice in box.queue.values()] == ["a", "a", "c", "c"]


def test_extra_labels_cannot_hide_the_alerts_own():
    notice = Notice.firing(alert(), {"site": "ams", "severity": "none", "dstIP": "x"}, 0)
    assert notice.labels == {
        "alertname": "FlowminerSurge",
        "alert_id": "a",
        "kind": "surge",
        "severity": "warning",
        "dstIP": "10.2.9.0/24",
        "srcPort": "53",
        "site": "ams",
    }


def test_an_end_is_never_before_its_start():
    assert Notice.firing(alert(), {}, 100).resolved("recovered", 40).ended == 100
