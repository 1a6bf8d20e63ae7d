"""FP-growth for each kind of pattern: sets up the search, gives it room as it asks, and holds it to the limits."""

import numpy as np

from flowminer.mining import limits, search, tree
from flowminer.mining.families import spell_out
from flowminer.mining.kernel import Array
from flowminer.mining.kinds import Kind
from flowminer.mining.lookup import condensed
from flowminer.mining.space import STATE, Space, longer, starting_space
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions


def fpgrowth(
    rows: Transactions,
    min_count: int,
    kind: Kind,
    max_length: int | None,
    hierarchy: Hierarchy | None,
    most: float = np.inf,
) -> Itemsets:
    """It gives up soon after it has found the `most` sets."""
    root = tree.build(rows, min_count, hierarchy)
    unbounded = len(root.items) + 1
    longest = min(max_length or unbounded, unbounded)
    advice = limits.advice(kind, longest < unbounded)

    def frequent(shortest: int, longest: int) -> Itemsets:
        _, sets, ranks = _run(root, search.FAMILIES, min_count, shortest, longest, advice, most)
        return spell_out(sets, ranks, root, shortest, longest, advice)

    if kind == "frequent":
        return frequent(1, longest)
    if kind == "longest":
        unreached, _, _ = _run(root, search.RECORDS, min_count, 1, longest, advice, most)
        length = max(1, min(unreached - 1, longest))
        return frequent(length, length)
    # A pattern under the greatest length is closed or maximal just as it is without that bound, and a search that
    # goes one item further can tell. One of the full length gives way only to one with a narrower prefix.
    _, sets, ranks = _run(
        root, search.CLOSED if kind == "closed" else search.MAXIMAL, min_count, 1, longest, advice, most
    )
    shorter = spell_out(sets, ranks, root, 1, longest - 1, advice)
    if len(shorter) == len(sets):
        return shorter
    full = frequent(longest, longest)
    if hierarchy is not None:
        full = condensed(full, kind, hierarchy)
    result = Itemsets.joined([full, shorter])
    limits.check_size(len(result), len(result.items), advice)
    return result


def _run(
    root: tree.Tree, goal: int, min_count: int, shortest: int, deepest: int, advice: str, most: float
) -> tuple[int, Array, Array]:
    """One search, for patterns of at least `shortest` items, through at most `deepest` nested trees.

    Returns `shortest`, as RECORDS has raised it, the recorded sets, and their ranks.
    """
    states = np.array([(goal, min_count, shortest, deepest, 0, 0, 0, 0, 0)], STATE)
    space = starting_space(root)
    while (need := search.search(states, tuple(space))) != search.DONE:
        limits.check_size(states[0]["sets"], states[0]["items"], advice)
        if states[0]["sets"] > most:
            raise limits.TooManyPatterns(f"the answer passes {most:,} patterns", advice)
        if states[0]["trees"] > limits.MAX_CONDITIONAL_TREES:
            excess = f"the search passes the limit of {limits.MAX_CONDITIONAL_TREES:,} conditional trees"
            raise limits.TooManyPatterns(excess, advice)
        if need != search.PAUSED:
            space = _enlarged(space, need, states[0], root, advice)
    state = states[0]
    return int(state["shortest"]), space.sets[: state["sets"]], space.items[: state["items"]]


def _enlarged(space: Space, need: int, state: np.void, root: tree.Tree, advice: str) -> Space:
    frame = space.frames[state["depth"]]
    if need == search.NEEDS_ITEMS:
        return space._replace(items=longer(space.items, state["items"], limits.MAX_PATTERN_ITEMS + len(space.path)))
    if need == search.NEEDS_FOCUS:
        return space._replace(focus=longer(space.focus, frame["focus_end"]))
    if need == search.NEEDS_SETS:
        space = space._replace(sets=longer(space.sets, state["sets"], limits.MAX_PATTERNS + 1))
        if state["goal"] != search.CLOSED:
            return space
        state["filed"] = 0
        return space._replace(buckets=np.full(1 << (len(space.sets) - 1).bit_length(), -1, np.int32))
    if need == search.NEEDS_HEADERS:
        space = space._replace(headers=longer(space.headers, frame["headers_end"]))
    else:
        most = 4 * root.size + limits.MAX_CONDITIONAL_NODES
        if len(space.nodes) >= most:
            excess = f"the conditional trees pass the limit of {limits.MAX_CONDITIONAL_NODES:,} nodes"
            raise limits.TooManyPatterns(excess, advice)
        space = space._replace(nodes=longer(space.nodes, frame["nodes_end"], most))
    return space._replace(
        reached=np.empty(len(space.nodes) + len(space.headers), np.uint32),
        busy=np.zeros(len(space.headers) // 32 + 1, np.bool_),
    )
