"""States for tests."""

from dataclasses import replace

from flowminer.delivery.delivery import DeliveryRecord
from flowminer.delivery.feed import FeedRecord
from flowminer.files.tailer import TailerRecord
from flowminer.store.records import State, changes, decode


def state(pipeline=None, **records):
    return replace(State(TailerRecord(1, {}), FeedRecord(None, {}), DeliveryRecord(False, {}), pipeline), **records)


def through_json(value):
    return decode(dict(changes(None, value)))
