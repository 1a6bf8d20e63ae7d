"""What a file's lines so far have taught about how to read the next."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from flowminer.formats.kernels.dates import ANCHOR
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import TIME_ROLES, Plan, make_plan
from flowminer.formats.times import NEW_CALENDAR, Calendar

JSON = "json"


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str  # one character, or JSON; a space stands for any run of them
    line: str = ""  # as written, a character for each byte; empty if the file has no header line


@dataclass(frozen=True)
class Layout:
    header: Header | None = None
    calendar: Calendar = NEW_CALENDAR
    searched: int = 0  # lines of text that came before any header
    seen: tuple[str, ...] = ()  # the cells of the one most like a header, for the error message
    plan: Plan | None = field(default=None, compare=False, repr=False)  # follows from the header and the options

    @classmethod
    def of(cls, header: Header, options: ReadOptions, calendar: Calendar = NEW_CALENDAR) -> Layout:
        return cls(header, calendar, plan=make_plan(header.names, options, keyed=header.delimiter == JSON))

    def state(self) -> dict[str, Any]:
        header = self.header and {**asdict(self.header), "names": list(self.header.names)}
        return {"header": header, "calendar": list(self.calendar), "searched": self.searched, "seen": list(self.seen)}

    @classmethod
    def restore(cls, state: dict[str, Any], options: ReadOptions) -> Layout:
        if (header := state["header"]) is None:
            return cls(searched=state["searched"], seen=tuple(state["seen"]))
        return cls.of(Header(**{**header, "names": tuple(header["names"])}), options, tuple(state["calendar"]))

    def inherited(self) -> Layout:
        """How a file that takes this one's place starts: the header holds until another shows up."""
        calendar = tuple(0 if index == ANCHOR else learnt for index, learnt in enumerate(self.calendar))
        return Layout(self.header, calendar, plan=self.plan)

    @property
    def known(self) -> bool:
        return self.header is not None

    @property
    def dialect(self) -> str:
        return self.plan.dialect.name if self.plan else "unknown"

    @property
    def timed(self) -> bool:
        return self.plan is not None and ("end" in self.plan.sources or "start" in self.plan.sources)

    @property
    def rtt_unit(self) -> str | None:
        return self.plan.rtt_unit if self.plan else None

    @property
    def mapping(self) -> dict[str, str]:
        """From each role to its columns, as the file spells them."""
        if self.header is None or self.plan is None:
            return {}
        names = self.header.names
        spelled = {
            role: (" + " if source.summed else " or ").join(names[column] for column in dict.fromkeys(source.columns))
            for role, source in self.plan.sources.items()
        }
        end, start, date, duration = (spelled.pop(role, None) for role in TIME_ROLES)
        if self.timed:
            spelled["time"] = " + ".join(filter(None, (date, end) if end else (date, start, duration)))
        return spelled
