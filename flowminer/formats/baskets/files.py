"""Basket files. The first lines of a file tell its layout, and then each block can be read on its own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from flowminer.errors import InputError
from flowminer.formats.baskets.lines import SPACE, first_rows, likely_separators, quotes_words, rows_of, split_unquoted
from flowminer.formats.baskets.model import SEPARATORS, BasketOptions, Baskets
from flowminer.formats.baskets.tables import NAME_THE_COLUMNS, Row, Table, is_header, table_of

_HEAD_BYTES = 1 << 16  # some thousand baskets
_BOM = b"\xef\xbb\xbf"
_EXCEL_HINT = re.compile(rb'\A"?sep=([ -~\t])"?\r?\n')
_CONTAINERS = {b"PAR1": "Parquet", b"PK\x03\x04": "a spreadsheet or a zip archive"}
_BRACKETS = re.compile(r"\[.*\],?|\{.*\},?")
_FILLERS = ("NA", "N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
_ID = re.compile(r"[\w#-]*\d")
_WHOLE_FLOAT = re.compile(r"\d+\.0")
_NUMBER = re.compile(r"\d+(?:\.0)?|")


@dataclass(frozen=True)
class BasketLayout:
    separator: str
    is_given: bool = False  # by the user
    quoted: bool = True
    table: Table | None = None  # None where each cell is an item
    header: Row = ()
    filler: str = ""  # what pads the shorter rows
    whole_numbers: bool = False  # pandas writes 7 as 7.0 in a column that has gaps
    rival: str = ""  # another mark that could be the separator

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
        if (separator == SPACE and not options.columns) or not (rows := first_rows(head, separator)):
            return layout
        header, body = rows[0], [row for row in rows[1:] if row != rows[0]]
        if table := table_of(header, body, options.columns):
            by_number = options.columns and all(name.isdecimal() and name not in header for name in options.columns)
            has_header = not by_number or is_header(header)
            table = table if has_header else table_of(header, rows, options.columns)
            layout = replace(layout, table=table, header=header if has_header else (), rival="")
            rows = body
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
                row for row in rows_of(block.decode(errors="backslashreplace"), self.separator) if row != self.header
            )
            baskets = self.table.baskets(rows) if self.table else Baskets.of(rows)
        return baskets.renamed([*map(self._name, baskets.names)]) if self.filler or self.whole_numbers else baskets

    def doubt(self, block: bytes) -> str:
        """A warning, if this block gives reason to think that the separator is another."""
        rival = self.rival
        if self.separator == SPACE and not (self.is_given or self.quoted):
            rival = next((mark for mark in ",;" if mark.encode() in block), "")
        if not rival:
            return ""
        used, other = (next((k for k, v in SEPARATORS.items() if v == m), repr(m)) for m in (self.separator, rival))
        return f"was read with --separator {used}; give that to say so, or --separator {other} if it is wrong"

    def _name(self, cell: str) -> str:
        if cell == self.filler:
            return ""
        return cell.removesuffix(".0") if self.whole_numbers and _WHOLE_FLOAT.fullmatch(cell) else cell


def _filler(rows: Sequence[Row]) -> str:
    """A word for nothing pads the rows if it ends one twice over, and no item ever follows it."""
    for word in _FILLERS if len(set(map(len, rows))) == 1 else ():
        tails = [row[row.index(word) :] for row in rows if word in row]
        if any(len(tail) > 1 for tail in tails) and all(set(tail) == {word} for tail in tails):
            return word
    return ""


def _check_plain(head: str, rows: Sequence[Row]) -> None:
    """Refuses what has no header, and is unlikely to be a basket on each line."""
    anyway = "or give --separator to read each line as a basket"
    if all(_BRACKETS.fullmatch(line) for line in map(str.strip, head.splitlines()) if len(line) > 1):
        raise InputError(f"holds lists in brackets; parse them and give them to flowminer.mine, {anyway}")
    if set(map(len, rows)) == {2}:
        firsts = [row[0] for row in rows]
        runs = [first for first, _ in groupby(firsts)]
        are_ids = all(map(_ID.fullmatch, firsts[1:])) and not all(row[1].isdigit() for row in rows)
        if are_ids and 1 < len(set(runs)) < len(rows) and not {row[1] for row in rows} & set(runs):
            raise InputError(
                f"looks like an order and an item on each line; {NAME_THE_COLUMNS} (1,2 will do), {anyway}"
            )
