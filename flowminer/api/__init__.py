"""`mine`, `rules` and `diff` for Python programs. The command line is a thin layer over them."""

from flowminer.api.changes import Change, Changes
from flowminer.api.functions import diff, mine, rules
from flowminer.api.results import Pattern, Patterns, Rule, Rules

__all__ = ["Change", "Changes", "Pattern", "Patterns", "Rule", "Rules", "diff", "mine", "rules"]
