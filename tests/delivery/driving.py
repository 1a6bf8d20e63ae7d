"""Drives a `Delivery` as the daemon's loop does."""

import time

from flowminer.config import Config
from flowminer.delivery.catchup import Progress
from flowminer.delivery.endpoint import endpoints
from flowminer.delivery.notice import Sender
from tests.delivery.receivers import until

SENDER = Sender("http://flows.example/", "probe1:10417")


def receivers(**settings):
    return endpoints(Config.model_validate(settings))


def stop(delivery):
    for courier in delivery.couriers:
        courier.stop()


def release(delivery):
    for courier in delivery.couriers:
        courier.release()


def publish(delivery, *alerts, **progress):
    delivery.queue(alerts, time.time(), Progress(**progress))
    release(delivery)


def align(delivery, *firing):
    delivery.align(firing, time.time())
    release(delivery)


def health(delivery):
    return delivery.couriers[0].health()


def settle(delivery):
    until(lambda: not any(courier.health().queued for courier in delivery.couriers))
