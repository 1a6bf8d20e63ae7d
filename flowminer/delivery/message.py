"""A notice in words for a person: what happened, to whom, how much and since when, with a link."""

import re
from enum import Enum, auto
from typing import NamedTuple

from flowminer.delivery.answers import shortened
from flowminer.delivery.notice import Notice

# Teams takes the least, 1,000 characters, and the times and the link must fit after the summary.
_SUMMARY_CHARACTERS = 500
_SUBJECT_CHARACTERS = 100
_NOUNS = {"slow": "slowdown", "stale": "stale input", "input": "faulty input", "frequent": "pattern"}
_ENDINGS = {
    "recovered": "Resolved",
    "accepted": "Taken as normal",
    "muted": "Muted",
    "withdrawn": "No longer sent here",
}
# Each service has its own markup and escapes, so these signs become their full-width twins, which no service acts on.
# A single underscore inside a word is no markup anywhere.
_MARKUP = re.compile(r"[@#*~`|<>&\[\]{}\\]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_FULL_WIDTH = ord("\N{FULLWIDTH COMMERCIAL AT}") - ord("@")


class Style(Enum):
    CHAT = auto()  # nominally text, in which the service may still find markup and mentions
    MARKDOWN = auto()
    MAIL = auto()
    LOG = auto()  # one line


class Message(NamedTuple):
    title: str
    body: str
    level: str  # a severity, or "over"


def message(notice: Notice, link: str, style: Style) -> Message:
    def text(foreign: str, most: int) -> str:
        line = shortened(printable(foreign), most)
        return line if style in (Style.MAIL, Style.LOG) else _MARKUP.sub(_full_width, line)

    labels, notes = notice.labels, notice.annotations
    kind = labels.get("kind", "test")
    subject = text(notes.get("pattern", ""), _SUBJECT_CHARACTERS)
    title = f"{_state(notice)}: {_NOUNS.get(kind, kind)}" + f", {subject}" * bool(subject)
    never_told = notice.missed and notes["reason"] == "recovered"
    summary = notes["summary"] if never_told else notes.get("outcome", notes["summary"])
    since = notes.get("since", notes.get("time"))  # a notice that an earlier release stored has no `since`
    period = f"From {since} to {notes['ended']}" if "ended" in notes else f"Since {since}"
    seen = f", seen by {text(labels['instance'], _SUBJECT_CHARACTERS)}" if "instance" in labels else ""
    lines = [text(summary, _SUMMARY_CHARACTERS) + "." * (not summary.endswith(".")), f"{period}{seen}."]
    if url := notice.url(link):
        lines.append(f"[{url}]({url})" if style is Style.MARKDOWN else url)
    body = {Style.MARKDOWN: "\n\n", Style.LOG: " "}.get(style, "\n").join(lines)
    return Message(title, body, labels["severity"] if notice.ended is None else "over")


def printable(text: str) -> str:
    """With control characters, line breaks and lone surrogates spelled out."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def _state(notice: Notice) -> str:
    severity = notice.labels["severity"]
    if notice.ended is None:
        return f"Now {severity}" if notice.update else severity.capitalize()
    return f"Past, was {severity}" if notice.missed else _ENDINGS.get(notice.annotations["reason"], "Ended")


def _full_width(sign: re.Match[str]) -> str:
    return chr(ord(sign[0]) + _FULL_WIDTH)
