"""The flags that several commands share. Values stay text: the settings read them, as they do the config file's."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def choice(choices: str, help: str) -> Any:
    """An option whose values the shell can complete."""
    return Option(metavar=choices, help=help, autocompletion=lambda: choices.split("|"))


Paths = Annotated[
    list[str] | None,
    Argument(metavar="PATH", help="Files, folders or globs. Default: `paths` in the config.", show_default=False),
]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="YAML settings. Flags override them.")]
MinSupport = Annotated[
    str | None, Option(metavar="SHARE", help="The least share of a frequent pattern, as 0.1 or 10%. Default: 10%.")
]
MinCount = Annotated[int | None, Option(metavar="N", help="The least count. Alone, it replaces the default support.")]
Window = Annotated[str | None, Option(metavar="LENGTH", help="A time or a count, as 60s or 20000rows. Default: 60s.")]
Slide = Annotated[str | None, Option(metavar="LENGTH", help="How far the window moves at a time. Default: 10s.")]
Fields = Annotated[
    str | None, Option(metavar="A,B", help="The fields or columns that patterns may hold. +A adds one to the default.")
]
Exact = Annotated[bool | None, Option("--exact", help="Values as they are: no prefixes and no rtt buckets.")]
Weight = Annotated[str | None, choice("flows|bytes|packets", "What supports count. Default: flows.")]
Where = Annotated[str | None, Option(metavar="FILTER", help="Only such flows, as 'dstIP=10.2.0.0/16 dstPort=443'.")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="Only flows from this time on, as -20m, 02:40 or 2026-01-01T08:00.")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Only flows before this time.")]
Sensitivity = Annotated[str | None, choice("low|normal|high", "How small a change counts. Default: normal.")]
MaxLength = Annotated[int | None, Option(metavar="N", help="The most fields or items in a pattern.")]
Algorithm = Annotated[str, choice("fpgrowth|apriori", "Both give the same result.")]
Baskets = Annotated[bool, Option("--baskets", help="The files hold baskets of items, not flows.")]
Separator = Annotated[str | None, choice("space|tab|comma|semicolon", "Between a basket's items. Default: detected.")]
BasketColumns = Annotated[
    str | None, Option(metavar="ORDER,ITEM", help="The columns of a table with a line for each item of an order.")
]
Without = Annotated[
    list[str] | None, Option(metavar="ITEMS", help="Leave these out of patterns, as bag,receipt or proto=tcp or rtt.")
]
Then = Annotated[
    list[str] | None, Option(metavar="ITEMS", help="Only rules with this consequent, as jam or rtt=100-inf or dstPort.")
]
Spark = Annotated[str | None, Option(metavar="MASTER", help="Do the work on a Spark cluster, as spark://host:7077.")]
Top = Annotated[int | None, Option(metavar="N", min=1, help="Print only the first N.")]
Json = Annotated[bool, Option("--json", help="Print JSON lines.")]
Note = Annotated[
    str, Option(metavar="TEXT", help="For whoever looks next; up to 1,000 characters.", show_default=False)
]
History = Annotated[
    Path | None, Option("--state-dir", metavar="FOLDER", help="Read the daemon's history, in place of a PATH.")
]
StateDir = Annotated[Path | None, Option(metavar="FOLDER", help="Where the daemon keeps its state.")]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="For the page and metrics. Default: 127.0.0.1:10417.")]
