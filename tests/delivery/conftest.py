import ssl
import subprocess

import pytest

from flowminer.delivery import worker
from flowminer.delivery.delivery import Delivery, DeliveryRecord
from tests.delivery.driving import SENDER, receivers, stop
from tests.delivery.receivers import Hook, RealAlertmanager
from tests.delivery.services import confine


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook


@pytest.fixture
def real(program, tmp_path, hook):
    instance = RealAlertmanager(program("prometheus-alertmanager"), tmp_path / "alertmanager", hook)
    yield instance
    instance.stop()


@pytest.fixture
def deliver(monkeypatch):
    monkeypatch.setattr(worker, "LONGEST_RETRY_SECONDS", 0.02)
    made = []

    def start(record=None, sender=SENDER, **settings):
        delivery = Delivery(receivers(**settings), sender, record or DeliveryRecord(True, {}))
        made.append(delivery)
        for courier in delivery.couriers:
            courier.start()
        return delivery

    yield start
    for delivery in made:
        stop(delivery)


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch, hook):
    confine(hook.url, monkeypatch.setattr)


@pytest.fixture
def certified(program, tmp_path):
    """A server's TLS context, and the file that makes a client trust it."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate
