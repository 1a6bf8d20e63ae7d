"""How large an answer may be. One row of 28 items has 268 million subsets, so some requests must be refused."""

from flowminer.mining.kinds import Kind

MAX_PATTERNS = 5_000_000
MAX_PATTERN_ITEMS = 100_000_000
MAX_RULES = 10_000_000
MAX_RULES_TRIED = 50_000_000  # Those that are confident enough, whatever their lift.
MAX_CANDIDATES = 3_000_000
MAX_CONDITIONAL_TREES = 30_000_000  # Even a short answer can be hard to find: the longest set is NP-hard.
MAX_CONDITIONAL_NODES = 30_000_000  # At one time, beyond four times the nodes of the first tree.


class TooManyPatterns(Exception):
    """The answer would pass a limit. The message names the limit and the options that help."""

    def __init__(self, excess: str, advice: str) -> None:
        super().__init__(excess, advice)

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


def check_size(patterns: int, items: int, advice: str) -> None:
    """Refuses an answer of so many patterns, which hold so many items together, if it is too large."""
    if patterns > MAX_PATTERNS:
        raise TooManyPatterns(f"the answer passes the limit of {MAX_PATTERNS:,} patterns", advice)
    if items > MAX_PATTERN_ITEMS:
        raise TooManyPatterns(f"the answer passes the limit of {MAX_PATTERN_ITEMS:,} items in all its patterns", advice)


def advice(kind: Kind, has_max_length: bool) -> str:
    """The options that would make an answer of this kind smaller."""
    length = "lower --max-length" if has_max_length else "set --max-length"
    if kind == "frequent":
        return f"raise --min-support, {length}, or use --kind closed or --kind maximal"
    if has_max_length:
        return "raise --min-support, or lower or leave out --max-length"
    return (
        f"raise --min-support, {length}, or use --kind maximal"
        if kind == "closed"
        else f"raise --min-support or {length}"
    )
