"""What a file's lines so far have taught about how to read the next."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from flowminer.formats.choices import Columns
from flowminer.formats.dates import Calendar
from flowminer.formats.dialects import LOG_COLUMN
from flowminer.formats.options import ReadOptions
from flowminer.formats.plan import TIME_ROLES, Plan, make_plan

JSON, PAIRS, REPORT = "json", "key=value", "report"  # the last is the text that nfdump prints
NEW_CALENDAR: tuple[int, ...] = tuple(Calendar())


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str  # one character, or JSON, PAIRS or REPORT; a space stands for any run of them
    line: str = ""  # as written, a character for each byte; empty if the file has no header line
    log: str = ""  # from Zeek's #path line. It is every row's cell in one more column, the last of `names`

    @property
    def keyed(self) -> bool:
        """Whether each line names its own cells."""
        return self.delimiter in (JSON, PAIRS)

    @property
    def written_names(self) -> tuple[str, ...]:
        """Those for which the rows have cells."""
        return self.names[:-1] if self.log else self.names

    def of_log(self, log: str) -> Header:
        """Only a header of Zeek's belongs to a #path line."""
        return (
            replace(self, names=(*self.written_names, LOG_COLUMN), log=log)
            if log and self.written_by == "zeek"
            else self
        )

    @property
    def written_by(self) -> str:
        """The dialect that the form gives away, whatever the names are."""
        if self.delimiter == "\t" and self.line.startswith("#fields\t"):
            return "zeek"
        return "nfdump" if self.delimiter == REPORT else ""


@dataclass(frozen=True)
class Learned:
    """The part of a layout that is stored."""

    header: Header | None = None
    calendar: tuple[int, ...] = NEW_CALENDAR  # a `Calendar`, or its first members
    searched: int = 0  # lines of text that came before any header
    # For messages: the cells of the one most like a header, or all the keys of a JSON record.
    seen: tuple[str, ...] = field(default=(), compare=False)
    # In a JSON document, the part of a record that has been read, a character for each byte. Elsewhere None.
    unfinished: str | None = None
    next_log: str = ""  # what a #path line has named, for the header that follows it

    def under(self, options: ReadOptions) -> Layout:
        """As these settings read it."""
        header = self.header
        plan = make_plan(header.names, options, header.keyed, header.written_by, header.log) if header else None
        return Layout(header, self.calendar, self.searched, self.seen, self.unfinished, self.next_log, plan)


@dataclass(frozen=True)
class Layout(Learned):
    plan: Plan | None = field(default=None, compare=False, repr=False)  # follows from the header and the options

    @staticmethod
    def of(header: Header, options: ReadOptions, calendar: tuple[int, ...] = NEW_CALENDAR) -> Layout:
        return Learned(header, calendar).under(options)

    def in_log(self, log: str, options: ReadOptions) -> Layout:
        """After a #path line. The header in force takes the name too, since the next one may only repeat it."""
        return replace(self, header=self.header and self.header.of_log(log), next_log=log).under(options)

    def inherited(self) -> Layout:
        """How a file that takes this one's place starts: the header holds until another shows up."""
        calendar = tuple(Calendar(*self.calendar)._replace(anchor=0))
        return Layout(self.header, calendar, unfinished=self.unfinished and "", plan=self.plan)

    def after(self, earlier: Layout) -> Layout:
        """For rows of another writer, which may spell its dates another way, that follow those of `earlier` in time."""
        return replace(self, calendar=tuple(Calendar(*earlier.calendar).of_zone()))

    @property
    def known(self) -> bool:
        return self.header is not None

    @property
    def decimal_comma(self) -> bool:
        """Whether the delimiter leaves room for one."""
        return self.header is not None and self.header.delimiter not in (",", JSON, PAIRS, REPORT)

    @property
    def dialect(self) -> str:
        return self.plan.dialect.name if self.plan else "unknown"

    @property
    def timed(self) -> bool:
        return self.plan is not None and self.plan.timed

    @property
    def rtt_unit(self) -> str | None:
        return self.plan.rtt_unit if self.plan else None

    @property
    def mapping(self) -> dict[str, str]:
        """From each role to its columns, as the file spells them."""
        if self.header is None or self.plan is None:
            return {}
        names, plan = self.header.names, self.plan

        def spelled(found: Columns) -> str:
            return (" + " if found.summed else " or ").join(names[column] for column in dict.fromkeys(found.columns))

        roles = {role: spelled(found) for role, found in plan.roles.items() if role != "began"}
        end, start, date, duration = (roles.pop(role, None) for role in TIME_ROLES)
        if self.timed:
            parts = (date, end) if end else (date, start, duration if plan.starts_flow else None)
            roles["time"] = " + ".join(filter(None, parts))
        return {field.name: spelled(found) for field, found in plan.fields.items()} | roles
