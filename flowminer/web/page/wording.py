"""Numbers, times and outside text, as people read them."""

from datetime import UTC, datetime

from flowminer.alerts.history import epoch as epoch
from flowminer.alerts.wording import duration as duration
from flowminer.formats.headers import printable
from flowminer.schema import patterns as sentences


def visible(text: str) -> str:
    """Control characters, direction overrides and lone surrogates are spelled out, so that they do nothing."""
    return text if text.isprintable() else printable(text, len(text))


def count(number: float, noun: str = "", plural: str = "") -> str:
    noun = noun if number == 1 or not noun else plural or f"{noun}s"
    return f"{number:,.0f} {noun}".rstrip()


def amount(number: float) -> str:
    """Three digits: 0.0412, 18.3, 1,240, 52.1k, 3.4M."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= max(size * 0.9995, 10_000):
            return f"{number / size:.3g}{suffix}"
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def percent(share: float) -> str:
    """As in an alert's sentence, but short enough for an axis."""
    return sentences.percent(share).replace("under ", "<").replace("over ", ">")


def _scaled(number: float, unit: str) -> str:
    for scale, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= scale * 0.9995:
            return f"{number / scale:.3g} {prefix}{unit}"
    return f"{number:.0f} {unit}"


def size(number: float) -> str:
    return _scaled(number, "B")


def bit_rate(bits_a_second: float) -> str:
    return _scaled(bits_a_second, "bit/s")


def moment(time: float, today: float | None = None, seconds: bool = True) -> str:
    """In UTC, like the feed. The date is left out when it is that of `today`."""
    date = "" if today is not None and today // 86400 == time // 86400 else "%Y-%m-%d "
    return datetime.fromtimestamp(time, UTC).strftime(date + ("%H:%M:%S" if seconds else "%H:%M"))
