"""The states of a stream, and the one table of how events change them."""

from enum import Enum, StrEnum, auto
from functools import cache
from typing import NamedTuple


class Presence(StrEnum):
    CHANGING = auto()  # changed so lately that an equal mtime does not prove equal content
    SETTLED = auto()
    GONE = auto()  # the last scan did not list its file


class Progress(StrEnum):
    """What is at the offset."""

    UNKNOWN = auto()
    LINES = auto()
    LAST_LINE = auto()  # with no line end
    HOLE = auto()  # NULs that may yet be filled in
    DONE = auto()  # all of this version of the file was read
    STALLED = auto()  # nothing more can be read until the next scan
    FAILED = auto()  # nothing more can be read of this version of the file


class Boundary(StrEnum):
    """What is just before the offset."""

    LINE_END = auto()
    ROW = auto()  # a last line, handed on without its line end
    FRAGMENT = auto()  # such a line that lacked fields, so what completes it is no row either


class Growth(StrEnum):
    """How the file was last seen to grow."""

    NEVER = auto()
    BY_BYTES = auto()
    BY_BLOCKS = auto()


class Role(StrEnum):
    ORIGINAL = auto()
    COPY = auto()  # so the writer does not hold it


class Event(Enum):
    # What a scan finds.
    SCAN = auto()
    RECHECK = auto()  # the content may have changed, though size and mtime have not
    RENAMED = auto()  # the same version has another name or inode, or is back
    MODIFIED = auto()
    LISTED = auto()
    STILL = auto()
    UNLISTED = auto()
    GREW_BY_BYTES = auto()
    GREW_BY_BLOCKS = auto()
    MOVED_TO_COPY = auto()
    MOVED_TO_ORIGINAL = auto()
    # What reading finds.
    FOUND_LINES = auto()
    FOUND_LAST_LINE = auto()
    FOUND_HOLE = auto()
    FOUND_END = auto()
    TOOK_LINES = auto()
    TOOK_FILLED_LINES = auto()
    TOOK_ROW = auto()
    TOOK_FRAGMENT = auto()
    SKIPPED_HOLE = auto()
    CHANGED_UNDER_READ = auto()
    READ_ERROR = auto()
    BAD_CONTENT = auto()
    # What was read is to be read again.
    REWOUND = auto()
    # What a restart forgets.
    RESTART = auto()


State = Presence | Progress | Boundary | Growth | Role

# What was learned by looking at the offset, and is out of date once the file may have changed.
_PENDING = (Progress.UNKNOWN, Progress.LINES, Progress.LAST_LINE, Progress.HOLE)


def _to(new: State, *old: State) -> dict[State, State]:
    return dict.fromkeys(old, new)


def _stay(*states: State) -> dict[State, State]:
    return {state: state for state in states}


_STALL = _to(Progress.STALLED, *_PENDING) | _stay(Progress.STALLED, Progress.DONE, Progress.FAILED)

# An event leaves alone the enums that its row does not mention. In the others, it is illegal in a state not listed.
TRANSITIONS: dict[Event, dict[State, State]] = {
    Event.SCAN: _stay(*Progress) | _to(Progress.UNKNOWN, Progress.STALLED, Progress.HOLE),
    Event.RECHECK: _stay(*Progress) | _to(Progress.UNKNOWN, *_PENDING, Progress.DONE),
    Event.RENAMED: _stay(*Progress) | _to(Progress.UNKNOWN, *_PENDING, Progress.FAILED),
    Event.MODIFIED: _to(Progress.UNKNOWN, *Progress) | _stay(Progress.STALLED),
    Event.LISTED: _stay(*Progress) | _to(Progress.UNKNOWN, *_PENDING) | _to(Presence.CHANGING, *Presence),
    Event.STILL: _to(Presence.SETTLED, Presence.CHANGING),
    Event.UNLISTED: _to(Presence.GONE, *Presence),
    Event.GREW_BY_BYTES: _to(Growth.BY_BYTES, *Growth),
    Event.GREW_BY_BLOCKS: _to(Growth.BY_BLOCKS, *Growth),
    Event.MOVED_TO_COPY: _to(Role.COPY, *Role),
    Event.MOVED_TO_ORIGINAL: _to(Role.ORIGINAL, *Role),
    Event.FOUND_LINES: _to(Progress.LINES, Progress.UNKNOWN),
    Event.FOUND_LAST_LINE: _to(Progress.LAST_LINE, Progress.UNKNOWN),
    Event.FOUND_HOLE: _to(Progress.HOLE, Progress.UNKNOWN),
    Event.FOUND_END: _to(Progress.DONE, Progress.UNKNOWN),
    # From any pending state, since the second half of a split row is taken before its file is looked at.
    Event.TOOK_LINES: _to(Progress.UNKNOWN, *_PENDING) | _to(Boundary.LINE_END, *Boundary),
    Event.TOOK_FILLED_LINES: _to(Progress.UNKNOWN, Progress.LINES),
    Event.TOOK_ROW: _to(Progress.UNKNOWN, Progress.LAST_LINE)
    | _to(Boundary.ROW, Boundary.LINE_END, Boundary.ROW)
    | _stay(Boundary.FRAGMENT),
    Event.TOOK_FRAGMENT: _to(Progress.UNKNOWN, Progress.LAST_LINE) | _to(Boundary.FRAGMENT, *Boundary),
    Event.SKIPPED_HOLE: _to(Progress.UNKNOWN, Progress.HOLE) | _to(Boundary.LINE_END, *Boundary),
    Event.CHANGED_UNDER_READ: _STALL | _stay(*Presence) | _to(Presence.CHANGING, Presence.SETTLED),
    Event.READ_ERROR: _STALL,
    Event.BAD_CONTENT: _to(Progress.FAILED, *Progress),
    Event.REWOUND: _to(Progress.UNKNOWN, *Progress) | _to(Boundary.LINE_END, *Boundary),
    Event.RESTART: _to(Progress.UNKNOWN, *Progress)
    | _stay(Progress.DONE, Presence.GONE)
    | _to(Presence.SETTLED, Presence.CHANGING, Presence.SETTLED),
}


class Lifecycle(NamedTuple):
    presence: Presence = Presence.CHANGING
    progress: Progress = Progress.UNKNOWN
    boundary: Boundary = Boundary.LINE_END
    growth: Growth = Growth.NEVER
    role: Role = Role.ORIGINAL


@cache
def after(lifecycle: Lifecycle, event: Event) -> Lifecycle:
    row = TRANSITIONS[event]
    affected = set(map(type, row))
    for state in lifecycle:
        if type(state) in affected and state not in row:
            raise RuntimeError(f"{event} cannot happen to a stream in {state!r}")
    return Lifecycle._make(row.get(state, state) for state in lifecycle)
