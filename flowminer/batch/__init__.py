"""The commands that read stored flows, for Python programs. The command line is a thin layer over them."""

from flowminer.batch.changes import Change, Changes
from flowminer.batch.functions import diff, explain, mine, rules, slow, top
from flowminer.batch.results import Pattern, Patterns, Rule, Rules
from flowminer.batch.slow_groups import SlowGroup, SlowGroups
from flowminer.batch.sources import History

__all__ = [
    "Change",
    "Changes",
    "History",
    "Pattern",
    "Patterns",
    "Rule",
    "Rules",
    "SlowGroup",
    "SlowGroups",
    "diff",
    "explain",
    "mine",
    "rules",
    "slow",
    "top",
]
