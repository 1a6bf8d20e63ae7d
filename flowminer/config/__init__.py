"""Settings: the config file and the flags, checked strictly."""

from flowminer.config.loading import load
from flowminer.config.outputs import (
    KINDS,
    SEVERITIES,
    AlertKind,
    Alertmanager,
    Credentials,
    Feed,
    Http,
    Notify,
    PagerDuty,
    Receiver,
    Route,
    Severity,
    Webhook,
)
from flowminer.config.settings import Config

__all__ = [
    "KINDS",
    "SEVERITIES",
    "AlertKind",
    "Alertmanager",
    "Config",
    "Credentials",
    "Feed",
    "Http",
    "Notify",
    "PagerDuty",
    "Receiver",
    "Route",
    "Severity",
    "Webhook",
    "load",
]
