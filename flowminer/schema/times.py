"""Times and durations are whole milliseconds, and times count from the epoch."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_EPOCH = datetime.fromtimestamp(0, UTC)


def moment(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


@lru_cache(maxsize=1 << 12)
def time_text(milliseconds: int) -> str:
    precision = "milliseconds" if milliseconds % SECOND else "seconds"
    return moment(milliseconds).isoformat(timespec=precision).replace("+00:00", "Z")


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 100 * 3600 else f"{seconds / 86400:,.0f} days"
