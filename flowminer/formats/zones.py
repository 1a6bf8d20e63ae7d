"""From local times to the epoch, also in the hour that repeats when clocks go back."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.dates import Calendar
from flowminer.schema.times import DAY, HOUR, MINUTE, moment

Times = NDArray[np.int64]

_QUARTER_HOUR = 15 * MINUTE  # zones change their offsets only on one
_TELLING_MTIME = HOUR  # a file that was modified longer than this from its last row is a copy


def _offset(wall: datetime) -> int:
    return (wall.utcoffset() or timedelta()) // timedelta(milliseconds=1)


def readings(local: Times, zone: ZoneInfo) -> tuple[Times, Times]:
    """The earlier reading of each time, and how much later the other is: 0 if there is only one."""
    quarters, rows = np.unique(local // _QUARTER_HOUR, return_inverse=True)
    walls = [moment(quarter * _QUARTER_HOUR) for quarter in quarters.tolist()]
    first, second = (
        np.array([_offset(wall.replace(tzinfo=zone, fold=fold)) for wall in walls], np.int64) for fold in (0, 1)
    )
    return local - first[rows], (first - second).clip(0)[rows]


def settle(times: Times, repeats: Times, zone: ZoneInfo, learnt: Calendar, modified: int) -> tuple[Times, Calendar]:
    """Of consecutive rows: for each the reading nearest to the row before, and what the next rows need to know."""
    if repeats.any():
        if not repeats[0]:
            starts = [0]
        elif learnt.repeated:
            starts = [_nearest(int(times[0]), int(repeats[0]), learnt.repeated)]
        elif learnt.offset:
            starts = [0 if _offset(moment(int(times[0])).astimezone(zone)) + DAY == learnt.offset else int(repeats[0])]
        else:
            starts = [0, int(repeats[0])]
        # With no row before, the rows that follow may tell, and failing that the file's mtime.
        times = min(
            (_chain(times, repeats, start) for start in starts),
            key=lambda chain: (np.abs(np.diff(chain)).sum(), min(abs(modified - chain[-1]), _TELLING_MTIME)),
        )
    last = moment(int(times[-1])).astimezone(zone)
    in_repeat = _offset(last.replace(fold=0)) != _offset(last.replace(fold=1))
    return times, learnt._replace(offset=_offset(last) + DAY, repeated=int(times[-1]) * in_repeat)


def _nearest(time: int, repeat: int, neighbour: int) -> int:
    """What to add to the earlier reading. A tie goes to the later one, as time runs forward."""
    return repeat if 2 * (neighbour - time) >= repeat else 0


def _chain(times: Times, repeats: Times, first_added: int) -> Times:
    chain = times.tolist()
    chain[0] += first_added
    rows = np.flatnonzero(repeats[1:]) + 1
    for row, repeat in zip(rows.tolist(), repeats[rows].tolist(), strict=True):
        chain[row] += _nearest(chain[row], repeat, chain[row - 1])
    return np.array(chain, np.int64)
