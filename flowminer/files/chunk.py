"""What the tailer hands to the pipeline."""

from dataclasses import dataclass
from datetime import datetime

from flowminer.files.stream import START, Mark


@dataclass(frozen=True)
class Chunk:
    """The next whole lines of one file."""

    stream: int  # the file's content: the same through renames, compression and restarts
    series: str  # the file's name less its stamp and rotation suffix
    path: str
    data: bytes  # ASCII-compatible; ends with a newline
    stamp: datetime | None  # the time in the file's name; naive unless the name gives a zone
    modified: float  # the file's mtime, which dates rows that have no year
    growing: bool = False  # the file was seen to grow, so it was not dropped whole
    start: Mark = START  # of these lines; the tailer can go back to it
    is_side_log: bool = False  # it lies beside Zeek's or Suricata's log of flows
