"""Which series has the right time, and which are too far from it."""

from collections.abc import Sequence

from flowminer.schema.times import MINUTE, SECOND
from flowminer.windows.series import Series

WRONG_CLOCK = 2 * MINUTE  # a source that is further off is reported
_STEADY_FOR = 30 * SECOND


def reference_lead(delivering: Sequence[Series], previous: int | None) -> int | None:
    """How far the true time of the flows is ahead of the wall clock: the middle series says.

    Of two in the middle, one that agrees with the wall clock is believed, or else the nearer to the last answer.
    """
    voters = [series for series in delivering if series.cadence.established] or delivering
    leads = sorted(lead for series in voters if (lead := series.lead) is not None)
    if not leads:
        return previous
    middle = leads[(len(leads) - 1) // 2], leads[len(leads) // 2]
    return min(middle, key=lambda lead: (abs(lead) > WRONG_CLOCK, abs(lead - (previous or 0))))


def distance(series: Series, reference: int, max_lateness: int) -> int:
    """How far a series is ahead of the reference, or 0 if lateness explains it: its own, or the reference's."""
    if series.lead is None:
        return 0
    slack = int(series.cadence.seconds * SECOND)
    latest = max(reference, 0) if reference >= -max_lateness else reference
    return (
        0
        if reference - max_lateness - slack <= series.lead <= latest + WRONG_CLOCK + slack
        else series.lead - reference
    )


def is_steady(series: Series, off_by: int) -> bool:
    """Whether it has gone on at that distance, as a wrong clock does and a backlog that is being copied in does not."""
    high, since = series.watermark.high or 0, series.off_since
    if since is None or abs(off_by - since[0]) > _STEADY_FOR + series.cadence.seconds * SECOND:
        series.off_since = off_by, high
        return False
    return high - since[1] >= _STEADY_FOR and abs(off_by - since[0]) < (high - since[1]) / 2
