"""FP-growth for each kind of pattern: sets up the search, gives it room as it asks, and holds it to the limits."""

import numpy as np

from flowminer.mining import limits, search, tree
from flowminer.mining.families import spell_out
from flowminer.mining.kernel import Array, aligned
from flowminer.mining.kinds import Kind
from flowminer.mining.lookup import condensed
from flowminer.mining.transactions import Hierarchy, Itemsets, Transactions


def fpgrowth(
    rows: Transactions, min_count: int, kind: Kind, max_length: int | None, hierarchy: Hierarchy | None
) -> Itemsets:
    root = tree.build(rows, min_count, hierarchy)
    unbounded = len(root.items) + 1
    longest = min(max_length or unbounded, unbounded)
    advice = limits.advice(kind, longest < unbounded)

    def patterns(goal: int, shortest: int, longest: int, deepest: int) -> Itemsets:
        state, space = _run(root, goal, min_count, shortest, deepest, advice)
        return spell_out(space.sets[: state["sets"]], space.items[: state["items"]], root, shortest, longest, advice)

    if kind == "frequent":
        return patterns(search.FAMILIES, 1, longest, longest)
    if kind == "longest":
        state, _ = _run(root, search.RECORDS, min_count, 1, longest, advice)
        length = max(1, min(int(state["shortest"]) - 1, longest))
        return patterns(search.FAMILIES, length, length, length)
    goal = search.CLOSED if kind == "closed" else search.MAXIMAL
    if longest == unbounded:
        return patterns(goal, 1, longest, longest)
    # A pattern of the full length can give way only to one with a narrower prefix. A shorter one is closed or
    # maximal just as it is without the bound, and a search that goes one item further can tell.
    full = patterns(search.FAMILIES, longest, longest, longest)
    if hierarchy is not None:
        full = condensed(full, kind, hierarchy)
    result = Itemsets.joined([full, patterns(goal, 1, longest - 1, longest)])
    limits.check_size(len(result), len(result.items), advice)
    return result


def _run(
    root: tree.Tree, goal: int, min_count: int, shortest: int, deepest: int, advice: str
) -> tuple[np.void, search.Space]:
    """One search, for patterns of at least `shortest` items, through at most `deepest` nested trees."""
    states = np.array([(goal, min_count, shortest, deepest, 0, 0, 0, 0)], search.STATE)
    space = _space(root)
    while (need := search.search(states, tuple(space))) != search.DONE:
        limits.check_size(states[0]["sets"], states[0]["items"], advice)
        if need != search.PAUSED:
            space = _enlarged(space, need, states[0], root, advice)
    return states[0], space


def _space(root: tree.Tree) -> search.Space:
    ranks, sets = len(root.items), 1024
    root.headers["implied"][: ranks + 1] = False
    frames = np.zeros(ranks + 2, search.FRAME)
    frames[0] = (0, ranks, ranks + 1, root.size, 0, 0, 0, 0, 0)
    return search.Space(
        nodes=root.nodes,
        reached=np.empty(len(root.nodes) + len(root.headers), np.uint32),
        headers=root.headers,
        busy=np.zeros(len(root.headers) // 32 + 1, np.bool_),
        frames=frames,
        sets=np.empty(sets, search.SET),
        items=np.empty(8 * sets + ranks, np.int32),
        buckets=np.full(max(sets, 1 << ranks.bit_length()), -1, np.int32),
        focus=np.empty(4 * sets, np.uint32),
        path=np.empty(ranks, np.int32),
        met=np.empty(ranks, np.uint32),
        marks=np.full(ranks, -1, np.int32),
        covered=np.zeros(ranks, np.bool_),
        parents=root.parents,
    )


def _longer(array: Array, used: int, most: int | None = None) -> Array:
    longer = aligned(min(4 * len(array), most or 4 * len(array)), array.dtype)
    longer[:used].view(np.uint8)[:] = array[:used].view(np.uint8)  # numpy would copy records field by field.
    return longer


def _enlarged(space: search.Space, need: int, state: np.void, root: tree.Tree, advice: str) -> search.Space:
    frame = space.frames[state["depth"]]
    if need == search.NEEDS_ITEMS:
        return space._replace(items=_longer(space.items, state["items"], limits.MAX_PATTERN_ITEMS + len(space.path)))
    if need == search.NEEDS_FOCUS:
        return space._replace(focus=_longer(space.focus, frame["focus_end"]))
    if need == search.NEEDS_SETS:
        space = space._replace(sets=_longer(space.sets, state["sets"], limits.MAX_PATTERNS + 1))
        if state["goal"] != search.CLOSED:
            return space
        state["filed"] = 0
        return space._replace(buckets=np.full(1 << (len(space.sets) - 1).bit_length(), -1, np.int32))
    if need == search.NEEDS_HEADERS:
        space = space._replace(headers=_longer(space.headers, frame["headers_end"]))
    else:
        most = 4 * root.size + limits.MAX_CONDITIONAL_NODES
        if len(space.nodes) >= most:
            excess = f"the conditional trees pass the limit of {limits.MAX_CONDITIONAL_NODES:,} nodes"
            raise limits.TooManyPatterns(excess, advice)
        space = space._replace(nodes=_longer(space.nodes, frame["nodes_end"], most))
    return space._replace(
        reached=np.empty(len(space.nodes) + len(space.headers), np.uint32),
        busy=np.zeros(len(space.headers) // 32 + 1, np.bool_),
    )
