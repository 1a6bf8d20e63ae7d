"""Basket files. The first lines of a file tell its layout, and then each block can be read on its own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import groupby

from flowminer.errors import InputError
from flowminer.formats.baskets.lines import SPACE, first_rows, likely_separators, quotes_words, rows_of, split_unquoted
from flowminer.formats.baskets.model import SEPARATORS, BasketOptions, Baskets
from flowminer.formats.baskets.tables import NAME_THE_COLUMNS, Row, Table, are_ids, is_header, table_of
from flowminer.formats.headers import printable

_HEAD_BYTES = 1 << 16  # some thousand baskets
_MOST_TITLES = 5  # rows above a header
_BOM = b"\xef\xbb\xbf"
_EXCEL_HINT = re.compile(rb'\A"?sep=([ -~\t])"?\r?\n')
_CONTAINERS = {b"PAR1": "Parquet", b"PK\x03\x04": "a spreadsheet or a zip archive"}
_BRACKETS = re.compile(r"\[.*\],?|\{.*\},?")
_FILLERS = ("NA", "N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
_BITS = re.compile(r"(?:[01](?:[ \t,;][01]){2,} *\r?\n){2,}")
_NO_BASKET = re.compile(r"(?:```|~~~)\w*|(?:#+|%|//) .*|@[A-Z_]+(?:=.*)?|.*:")  # a fence, a comment, SPMF's, a title
_LEAST_BASKETS = 3  # below a line, before it can stand out from them
_ANYWAY = "or give --separator to read each line as a basket"
_WHOLE_FLOAT = re.compile(r"\d+\.0")
_NUMBER = re.compile(r"\d+(?:\.0)?|")


@dataclass(frozen=True)
class BasketLayout:
    separator: str
    is_given: bool = False  # by the user
    quoted: bool = True
    table: Table | None = None  # None where each cell is an item
    headers: Sequence[Row] = ()  # and the titles above them
    filler: str = ""  # what pads the shorter rows
    whole_numbers: bool = False  # pandas writes 7 as 7.0 in a column that has gaps
    rival: str = ""  # another mark that could be the separator
    stray: str = ""  # one of the first lines, which counts as a basket and does not look like one

    @staticmethod
    def of(first_block: bytes, options: BasketOptions) -> BasketLayout:
        for magic, kind in _CONTAINERS.items():
            if first_block.startswith(magic):
                raise InputError(f"is {kind}; save it as CSV, or read it into a frame and give that to flowminer.mine")
        data = first_block.removeprefix(_BOM)
        hint = _EXCEL_HINT.match(data)
        head = data[hint.end() if hint else 0 : data.find(b"\n", _HEAD_BYTES) + 1 or None].decode(
            errors="backslashreplace"
        )
        given = options.separator or (hint and hint[1].decode())
        separator, *rivals = [given] if given else likely_separators(head) or [SPACE]
        layout = BasketLayout(
            separator, bool(given), separator != SPACE or quotes_words(head), rival="".join(rivals[:1])
        )
        layout = replace(layout, stray=_stray_line(head, separator))
        if not given and _BITS.fullmatch(head.strip() + "\n"):
            raise InputError(f"looks one-hot, but has no header to name its items; add one, {_ANYWAY}")
        if (separator == SPACE and not options.columns) or not (rows := first_rows(head, separator)):
            return layout
        table, body = _table(rows, options.columns)
        if table is not None:
            layout = replace(layout, table=table, headers=rows[:body], rival="", stray="")
            rows = [row for row in rows if row not in layout.headers]
        elif not given:
            _check_plain(head, rows)
        filler = _filler(rows)
        cells = {cell for row in rows for cell in row} - {filler}
        return replace(layout, filler=filler, whole_numbers=all(map(_NUMBER.fullmatch, cells)))

    def read(self, block: bytes) -> Baskets:
        block = block.removeprefix(_BOM)
        if hint := _EXCEL_HINT.match(block):
            block = block[hint.end() :]
        if self.table is None and not (self.quoted and b'"' in block):
            baskets = split_unquoted(block, self.separator)
        else:
            rows = (
                row
                for row in rows_of(block.decode(errors="backslashreplace"), self.separator)
                if row not in self.headers
            )
            baskets = self.table.baskets(rows) if self.table else Baskets.of(rows)
        return baskets if self.separator == SPACE else baskets.renamed([*map(self._name, baskets.names)])

    def doubt(self, block: bytes) -> str:
        """A warning, if there is reason to think that a line is no basket, or that the separator is another."""
        rival = self.rival
        if self.separator == SPACE and not (self.is_given or self.quoted):
            rival = next((mark for mark in ",;" if mark.encode() in block), "")
        if not rival:
            return self.stray and f"the line {printable(self.stray, 80)} counts as a basket; remove it if it is none"
        used, other = (next((k for k, v in SEPARATORS.items() if v == m), repr(m)) for m in (self.separator, rival))
        return f"was read with --separator {used}; give that to say so, or --separator {other} if it is wrong"

    def _name(self, cell: str) -> str:
        if cell == self.filler:
            return ""
        if self.whole_numbers and _WHOLE_FLOAT.fullmatch(cell):
            return cell.removesuffix(".0")
        return cell.replace("\N{NO-BREAK SPACE}", " ")


def _table(rows: Sequence[Row], columns: Sequence[str]) -> tuple[Table | None, int]:
    """The table, and how many rows come before its body."""
    if columns and all(name.isdecimal() and name not in rows[0] for name in columns) and not is_header(rows[0]):
        return table_of(rows[0], rows, columns), 0
    widths = [sum(map(bool, row)) for row in rows[: _MOST_TITLES + 1]]
    widest = widths.index(max(widths))  # a title has fewer cells than the header
    is_below_titles = 0 < widest < len(rows) - 1 and len(rows[widest]) == len(rows[widest + 1])
    for place in (widest, 0) if is_below_titles else (0,):
        header = rows[place]
        with suppress(InputError) if place else nullcontext():
            if table := table_of(header, [row for row in rows[place:] if row != header], columns):
                return table, place + 1
    return None, 0


def _stray_line(head: str, separator: str) -> str:
    """A title is told by its marks, or by having none of the items of the baskets and another form than theirs."""
    lines = list(filter(None, map(str.strip, head.splitlines())))
    if marked := next(filter(_NO_BASKET.fullmatch, lines[:_MOST_TITLES]), ""):
        return marked
    if len(lines) <= _LEAST_BASKETS:
        return ""
    first, *rest = ([cell.strip(' "') for cell in line.split(separator.strip() or None)] for line in lines)
    cells, items = set(first) - {""}, {cell for row in rest for cell in row}
    is_among_numbers = all(map(_NUMBER.fullmatch, items)) and not all(map(_NUMBER.fullmatch, cells))
    is_set_apart = head.lstrip().splitlines()[1].strip() == "" and len(lines) > head.count("\n") / 2 + 1
    is_phrase = len(cells) == 1 and len(first[0].split()) > max(len(item.split()) for item in items)
    return lines[0] if cells.isdisjoint(items) and (is_among_numbers or is_set_apart or is_phrase) else ""


def _filler(rows: Sequence[Row]) -> str:
    """A word for nothing pads the rows if it ends one twice over, and no item ever follows it."""
    for word in _FILLERS if len(set(map(len, rows))) == 1 else ():
        tails = [row[row.index(word) :] for row in rows if word in row]
        if any(len(tail) > 1 for tail in tails) and all(set(tail) == {word} for tail in tails):
            return word
    return ""


def _check_plain(head: str, rows: Sequence[Row]) -> None:
    """Refuses what has no header, and is unlikely to be a basket on each line."""
    if all(_BRACKETS.fullmatch(line) for line in map(str.strip, head.splitlines()) if len(line) > 1):
        raise InputError(f"holds lists in brackets; parse them and give them to flowminer.mine, {_ANYWAY}")
    if set(map(len, rows)) == {2}:
        firsts = [row[0] for row in rows]
        runs = [first for first, _ in groupby(firsts)]
        has_ids = are_ids(firsts[1:]) and not all(row[1].isdigit() for row in rows)
        if has_ids and 1 < len(set(runs)) < len(rows) and not {row[1] for row in rows} & set(runs):
            raise InputError(
                f"looks like an order and an item on each line; {NAME_THE_COLUMNS} (1,2 will do), {_ANYWAY}"
            )
