"""The limits of the history of flows."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from flowminer.config.values import Milliseconds, Section
from flowminer.schema.times import WEEK

_LEAST_SIZE = 100_000


def _size(given: Any) -> int:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([KMGT])(I?))?B?", text := str(given).strip().upper())
    if not parts:
        raise ValueError(f"{str(given)!r} is not a size such as 500MB or 2GB")
    size = int(float(parts[1]) * (1024 if parts[3] else 1000) ** ("KMGT".find(parts[2] or "-") + 1))
    if size < _LEAST_SIZE:
        raise ValueError(f"{text} is under 100kB; to keep no history, write `history: off`")
    return size


class History(Section):
    keep: Milliseconds = 5 * WEEK
    max_size: Annotated[int, PlainValidator(_size)] = 2 * 1000**3
    in_commands: bool = False  # the command in an incident's evidence reads the history, and not the input files


def _switched(given: Any) -> Any:
    word = str(given).lower()
    return None if word in ("off", "false") else {} if word in ("on", "true", "none") else given


HistoryOrOff = Annotated[History | None, BeforeValidator(_switched)]
