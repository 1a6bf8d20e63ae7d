"""The FP-growth kernel: a depth-first search through conditional trees.

The trees on the way from the root lie one after another in the same arrays, and a stack of frames stands in for
recursion. The search stops whenever an array is full, and goes on where it was when called again.

An item that stands in every row of a conditional tree (a perfect extension) joins the pattern at once and leaves the
tree. Items are tried from the rarest up, so whatever could subsume a pattern has been found before it.
"""

from typing import Any

import numpy as np

from flowminer.mining.kernel import Array, kernel, prefetch, step
from flowminer.mining.space import Space

# What is recorded. FAMILIES: each pattern with its perfect extensions, as ~rank, of which any subset may be added.
# RECORDS: each pattern that is longer than all before it.
MAXIMAL, CLOSED, FAMILIES, RECORDS = range(4)
DONE, PAUSED, NEEDS_NODES, NEEDS_HEADERS, NEEDS_SETS, NEEDS_ITEMS, NEEDS_FOCUS = range(7)
_WORK_BETWEEN_PAUSES = 1 << 24  # Python sees Ctrl-C only between calls.


@step
def _carry(space: Space, index: Any, weight: Any, sign: Any) -> None:
    node = space.nodes[index]
    header = space.headers[node["header"]]
    # Written always and kept only the first time: a branch here would be mispredicted half the time.
    space.reached[header["reached"]] = index
    is_first = node["carried"] == 0
    header["reached"] += is_first
    space.busy[node["header"] >> np.uint32(5)] = True
    node["carried"] += weight
    prefetch(space.nodes, node["parent"])
    node["note"] = sign + (node["note"] & (is_first - 1))


@step
def _gather(space: Space, root: int, chosen: int) -> int:
    """Carries the weight of one item's nodes up the tree, meeting each ancestor once: its conditional pattern base."""
    nodes, headers = space.nodes, space.headers
    for index in range(headers[chosen]["start"], headers[chosen]["end"]):
        node = nodes[np.uint64(index)]
        _carry(space, node["parent"], node["weight"], node["sign"])
    met = 0
    at = chosen - 1
    while at > root:
        if not space.busy[np.uint64(at >> 5)]:
            at &= ~31
        elif headers[np.uint64(at)]["reached"] > headers[np.uint64(at)]["start"] + at:
            header = headers[np.uint64(at)]
            weight = sign = 0
            for place in range(header["start"] + at, header["reached"]):
                node = nodes[space.reached[np.uint64(place)]]
                weight += node["carried"]
                sign += node["note"]
                _carry(space, node["parent"], node["carried"], node["note"])
            header["carried"], header["carried_sign"] = weight, sign
            space.met[np.uint64(met)] = at
            met += 1
        at -= 1
    return met


@step
def _project(space: Space, frame: Any, child: Any, met: int, least: int, most: int) -> int:
    """Builds the conditional tree of the gathered items with counts in [least, most], and wipes what was carried.

    Returns the weight of the rows that have all the new tree's items.
    """
    nodes, headers = space.nodes, space.headers
    size, top = frame["nodes_end"], frame["headers_end"]
    root = headers[frame["root"]]
    root["reached"] = root["start"] + frame["root"]
    nodes[root["start"]]["note"], nodes[root["start"]]["carried"] = size, 0
    nodes[size]["header"], nodes[size]["note"], nodes[size]["carried"] = top, 0, 0
    headers[top]["start"], headers[top]["reached"] = size, size + top
    child["root"], spine = top, size
    size += 1
    for turn in range(met):
        at = space.met[np.uint64(met - 1 - turn)]
        header = headers[at]
        if least <= header["carried"] <= most:
            top += 1
            first = size
            for place in range(header["start"] + at, header["reached"]):
                node = nodes[space.reached[np.uint64(place)]]
                above = nodes[node["parent"]]["note"]
                fresh = nodes[np.uint64(size)]
                fresh["weight"] = fresh["carried"] = fresh["sign"] = fresh["note"] = 0
                fresh["parent"], fresh["header"] = above, top
                is_new = nodes[above]["note"] < first
                image = np.uint32(size) if is_new else nodes[above]["note"]
                size += is_new
                nodes[image]["sign"] += node["note"]
                nodes[above]["note"] = node["note"] = image
                nodes[image]["weight"] += node["carried"]
                node["carried"] = 0
            spine = np.int64(nodes[spine]["note"]) if spine and nodes[spine]["note"] >= first else 0
            new = headers[np.uint64(top)]
            new["count"], new["sign"], new["rank"] = header["carried"], header["carried_sign"], header["rank"]
            new["start"], new["end"], new["reached"], new["implied"] = first, size, first + top, False
        else:
            for place in range(header["start"] + at, header["reached"]):
                node = nodes[space.reached[np.uint64(place)]]
                node["note"] = nodes[node["parent"]]["note"]
                node["carried"] = 0
        header["reached"] = header["start"] + at
        space.busy[at >> np.uint32(5)] = False
    child["next"], child["headers_end"], child["nodes_end"] = top, top + 1, size
    return nodes[spine]["weight"] if spine and top > child["root"] else 0


@step
def _holds(space: Space, index: Any, length: int) -> bool:
    """Whether a recorded set has every item of the path."""
    found = space.sets[index]
    for at in range(found["start"], found["start"] + found["length"]):
        space.marks[np.uint32(space.items[np.uint64(at)])] = index
    at = 0
    while at < length and space.marks[np.uint32(space.path[np.uint64(at)])] == index:
        at += 1
    return at == length


@step
def _closed_before(space: Space, header: Any, length: int) -> bool:
    """Whether a recorded set holds the path and stands in the same rows. The sign only finds it; it proves nothing."""
    index = np.int64(space.buckets[header["sign"] & (len(space.buckets) - 1)])
    while index >= 0:
        found = space.sets[index]
        if found["key"] == header["sign"] and found["count"] == header["count"] and _holds(space, index, length):
            return True
        index = found["next"]
    return False


@step
def _file_maximal(space: Space, index: Any, below: Any) -> None:
    """Chains a set to the next of its items that the root will try."""
    found = space.sets[index]
    best = -1
    for at in range(found["start"], found["start"] + found["length"]):
        rank = space.items[np.uint64(at)]
        if best < rank < below and not space.headers[rank + 1]["implied"]:
            best = rank
    if best >= 0:
        found["next"], space.buckets[best] = space.buckets[best], index


@step
def _narrow_focus(space: Space, state: Any, frame: Any, rank: Any) -> int:
    """Lists, after the frame's own, those of its maximal sets that may also hold `rank`. Returns the list's end."""
    end: int = frame["focus_end"]
    if state["depth"] == 0:
        index = np.int64(space.buckets[rank])
        while index >= 0:
            space.focus[end] = index
            end += 1
            following = space.sets[index]["next"]
            _file_maximal(space, index, rank)
            index = following
        return end
    for at in range(frame["focus_start"], frame["focus_end"]):
        listed = space.focus[np.uint64(end)] = space.focus[np.uint64(at)]
        end += (space.sets[listed]["key"] >> (rank & 63)) & 1
    for newer in range(frame["first_set"], state["sets"]):
        space.focus[np.uint64(end)] = newer
        end += (space.sets[np.uint64(newer)]["key"] >> (rank & 63)) & 1
    return end


@step
def _subsumed(space: Space, start: int, end: int, mask: int, length: int) -> bool:
    for at in range(start, end):
        index = np.int64(space.focus[np.uint64(end - 1 - at + start)])
        if space.sets[index]["key"] & mask == mask and (len(space.parents) <= 64 or _holds(space, index, length)):
            return True
    return False


@step
def _specific_items(space: Space, length: int) -> int:
    """The length of the path as a pattern: its items that are the parent of no other."""
    specific = length
    for at in range(length):
        parent = space.parents[space.path[at]]
        if parent >= 0 and not space.covered[parent]:
            space.covered[parent] = True
            specific -= 1
    for at in range(length):
        space.covered[space.path[at]] = False
    return specific


@step
def _record(space: Space, state: Any, length: int, count: int, key: Any) -> None:
    found, start = space.sets[state["sets"]], state["items"]
    found["start"], found["length"], found["count"], found["key"] = start, length, count, key
    optional = -1 if state["goal"] == FAMILIES else 0
    for at in range(length):
        space.items[np.uint64(start + at)] = space.path[at] ^ optional
    if optional:
        for depth in range(state["depth"] + 1):
            space.items[start + space.frames[depth]["length"]] ^= optional
    state["sets"] += 1
    state["items"] += length


@step
def _shortage(space: Space, state: Any, frame: Any) -> int:
    """Which array might overflow in the next step, or DONE."""
    most_nodes = np.int64(space.headers[frame["next"]]["end"]) - space.headers[frame["root"]]["start"]
    if frame["nodes_end"] + most_nodes >= len(space.nodes):
        return NEEDS_NODES
    if frame["headers_end"] + frame["next"] - frame["root"] >= len(space.headers):
        return NEEDS_HEADERS
    if state["sets"] == len(space.sets):
        return NEEDS_SETS
    if state["items"] + len(space.path) > len(space.items):
        return NEEDS_ITEMS
    if state["goal"] == MAXIMAL and frame["focus_end"] + state["sets"] >= len(space.focus):
        return NEEDS_FOCUS
    return DONE


@kernel
def search(states: Array, arrays: tuple[Array, ...]) -> int:
    """Searches until it is DONE, has PAUSED or NEEDS room. `arrays` is a Space: a plain tuple is passed faster."""
    space, state = Space(*arrays), states[0]
    goal, min_count, path, headers = state["goal"], state["min_count"], space.path, space.headers
    work = 0
    while state["depth"] >= 0:
        frame, child = space.frames[state["depth"]], space.frames[state["depth"] + 1]
        chosen = frame["next"]
        untried = chosen - frame["root"]
        if untried == 0 or min(frame["length"] + untried, state["deepest"]) < state["shortest"]:
            state["depth"] -= 1
            continue
        shortage = PAUSED if work > _WORK_BETWEEN_PAUSES else _shortage(space, state, frame)
        if shortage != DONE:
            return shortage
        while goal == CLOSED and state["filed"] < state["sets"]:
            found = space.sets[state["filed"]]
            bucket = found["key"] & (len(space.buckets) - 1)
            found["next"], space.buckets[bucket] = space.buckets[bucket], state["filed"]
            state["filed"] += 1

        frame["next"] -= 1
        header = headers[chosen]
        rank, count = np.int64(header["rank"]), header["count"]
        path[frame["length"]] = rank
        length, mask = frame["length"] + 1, frame["mask"] | 1 << (rank & 63)
        focus_end = _narrow_focus(space, state, frame, rank) if goal == MAXIMAL else 0
        if header["implied"] or (goal == CLOSED and _closed_before(space, header, length)):
            continue

        met = _gather(space, frame["root"], chosen)
        state["trees"] += 1
        work += 16 + met * (header["end"] - header["start"])
        for at in range(met):
            other = headers[space.met[at]]
            if other["carried"] == count:
                path[np.uint64(length)] = other["rank"]
                length += 1
                mask |= 1 << (other["rank"] & 63)
                other["implied"] |= goal <= CLOSED and other["count"] == count
        # Past the pattern, the path lists all that could still join it.
        reach, reach_mask = length, mask
        if state["depth"] + 1 < state["deepest"]:
            for at in range(met):
                other = headers[space.met[at]]
                if min_count <= other["carried"] < count:
                    path[np.uint64(reach)] = other["rank"]
                    reach += 1
                    reach_mask |= 1 << (other["rank"] & 63)

        descend = reach > length and reach >= state["shortest"]
        subsumed = goal == MAXIMAL and _subsumed(space, frame["focus_end"], focus_end, reach_mask, reach)
        descend &= not subsumed
        with_all = _project(space, frame, child, met, min_count, count - 1 if descend else 0)
        if goal == MAXIMAL:
            if with_all >= min_count:
                length, mask, count, descend = reach, reach_mask, with_all, False
            wanted = not (subsumed or descend)
            if not descend and reach == frame["length"] + untried:
                frame["next"] = frame["root"]  # All that this tree has left lies within one frequent set.
        elif goal == CLOSED:
            wanted = True
        else:
            specific = _specific_items(space, length)
            wanted = specific >= state["shortest"]
            if wanted and goal == RECORDS:
                state["shortest"] = specific + 1
        if wanted and goal != RECORDS:
            _record(space, state, length, count, mask if goal == MAXIMAL else np.int64(header["sign"]))
            if goal == MAXIMAL:
                _file_maximal(space, state["sets"] - 1, np.int64(path[0]))

        if descend:
            child["length"], child["mask"], child["first_set"] = length, mask, state["sets"]
            child["focus_start"], child["focus_end"] = frame["focus_end"], focus_end
            state["depth"] += 1
    return DONE
