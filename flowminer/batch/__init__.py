"""The commands that read stored flows, for Python programs. The command line is a thin layer over them."""

from flowminer.batch.changes import Change, Changes
from flowminer.batch.functions import diff, explain, mine, rules, top
from flowminer.batch.results import Pattern, Patterns, Rule, Rules
from flowminer.batch.sources import History

__all__ = [
    "Change",
    "Changes",
    "History",
    "Pattern",
    "Patterns",
    "Rule",
    "Rules",
    "diff",
    "explain",
    "mine",
    "rules",
    "top",
]
