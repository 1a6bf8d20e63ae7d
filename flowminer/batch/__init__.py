"""`mine`, `rules` and `diff` for Python programs. The command line is a thin layer over them."""

from flowminer.batch.changes import Change, Changes
from flowminer.batch.functions import diff, mine, rules
from flowminer.batch.results import Pattern, Patterns, Rule, Rules

__all__ = ["Change", "Changes", "Pattern", "Patterns", "Rule", "Rules", "diff", "mine", "rules"]
