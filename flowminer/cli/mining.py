"""`mine` and `rules` on a terminal."""

import sys
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import polars as pl

from flowminer import batch
from flowminer.batch.results import Patterns, Result
from flowminer.cli.settings import source_of
from flowminer.cli.terminal import progress_bar
from flowminer.schema.patterns import percent

_MOST_COVERED = 2000  # patterns whose coverage is worked out
_LITTLE_COVERAGE = 0.2


def _keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """A flag for baskets is a list with commas between, whereas in Python each member of a list is one item."""
    are_baskets = any(given[name] for name in ("baskets", "separator", "basket_columns"))
    listed = {name: ",".join(given[name]) for name in ("then", "without") if are_baskets and given.get(name)}
    return {**given, **listed}


def _decimal(number: pl.Expr, places: int) -> pl.Expr:
    return number.cast(pl.Decimal(scale=places), strict=False).cast(pl.String).fill_null("inf")


def _percent(name: str) -> pl.Expr:
    return _decimal(pl.col(name) * 100, 2) + "%"


def _grouped(count: pl.Expr) -> pl.Expr:
    return count.cast(pl.String).str.reverse().str.replace_all(r"(\d{3})\B", "$1,").str.reverse()


def _table(parts: Iterator[pl.DataFrame], numbers: Mapping[str, pl.Expr], title: str, text: pl.Expr) -> None:
    """Counts fall, so the first part tells how wide the columns must be."""
    first = next(parts)
    widths = {name: max(len(name), first.select(cell.str.len_chars().max()).item()) for name, cell in numbers.items()}
    print(*(name.rjust(width) for name, width in widths.items()), title, sep="  ")
    line = pl.concat_str(*(cell.str.pad_start(widths[name]) for name, cell in numbers.items()), text, separator="  ")
    for part in chain([first], parts):
        print(part.select(line.str.join("\n")).item())


def input_text(result: Result[Any]) -> str:
    encoded = result.encoded
    read = f"{result.total:,} {encoded.weight.removesuffix('s' * (result.total == 1))}"
    if result.estimated:
        read = f"an estimated {read}"
    if encoded.weight in ("bytes", "packets"):
        read += f" of {encoded.account.flows - encoded.account.ignored:,} {encoded.account.unit}s"
    return read + (
        f" ({encoded.account.ignored:,} {encoded.account.unit}s were left out)" if encoded.account.ignored else ""
    )


def _lower(result: Result[Any], given: Mapping[str, Any]) -> str:
    """A threshold about a quarter as high, for the flag that set it."""
    count = max(1, min(result.min_count, result.total) // 4)
    if given["min_count"] == result.min_count or count < 2:
        return f"--min-count {count}" + " alone" * (given["min_support"] is not None)
    shares = (step * 10.0**power for power in range(-20, 1) for step in (1, 2, 5))
    return f"--min-support {100 * max(share for share in shares if share <= count / result.total):g}%"


def print_patterns(found: Patterns, top: int | None) -> None:
    numbers = {found.encoded.weight: _grouped(pl.col("count")), "share": _percent("support")}
    _table(found.readable(top), numbers, "pattern", pl.col("pattern"))


def show_patterns(paths: list[str] | None, given: dict[str, Any], top: int | None, json: bool) -> None:
    with progress_bar() as progress:
        found = batch.mine(source_of(paths, given), progress=progress, **_keywords(given))
    if json:
        sys.stdout.writelines(found.json_lines(top))
        return
    if not found.total:
        print(f"Nothing to mine: {input_text(found)}.")
        return
    share = f" ({percent(found.min_count / found.total)})" * (found.min_count <= found.total)
    threshold = f"at least {found.min_count:,}{share}"
    if not len(found) and found.min_count == 1:
        print(f"No pattern in {input_text(found)}: the chosen fields have no values.")
        return
    if not len(found):
        print(
            f"No pattern has {threshold} of {input_text(found)}. The support is too high: try {_lower(found, given)}."
        )
        return
    print_patterns(found, top)
    shown = min(len(found), top or _MOST_COVERED, _MOST_COVERED)
    coverage = found.coverage(shown)
    who = "They cover" if shown > 1 else "It covers"
    if shown < len(found):
        who = f"The first {shown:,} cover" if shown > 1 else "The first covers"
    noun = f"{given['kind']} pattern{'s' * (len(found) > 1)}"
    print(f"\n{len(found):,} {noun} with {threshold} of {input_text(found)}. {who} {percent(coverage)}.")
    if coverage < _LITTLE_COVERAGE and shown == len(found) and found.min_count > 1:
        print(f"To see more of the traffic, try {_lower(found, given)}.")


def show_rules(paths: list[str] | None, given: dict[str, Any], top: int | None, json: bool) -> None:
    with progress_bar() as progress:
        found = batch.rules(source_of(paths, given), progress=progress, **_keywords(given))
    if json:
        sys.stdout.writelines(found.json_lines(top))
    elif not len(found):
        support = f"{_lower(found, given)}, or " * (found.min_count > 1)
        hint = f" Try {support}a lower --min-confidence or --min-lift." if found.total else ""
        print(f"No rules in {input_text(found)}.{hint}")
    else:
        numbers = {found.encoded.weight: _grouped(pl.col("count"))}
        numbers |= {name: _percent(name) for name in ("support", "confidence")}
        numbers |= {
            name: _decimal(pl.col(name), places) for name, places in (("lift", 2), ("leverage", 4), ("conviction", 2))
        }
        _table(found.readable(top), numbers, "rule", pl.col("if") + "  ->  " + pl.col("then"))
        print(f"\n{len(found):,} rule{'s' * (len(found) > 1)} in {input_text(found)}.")
