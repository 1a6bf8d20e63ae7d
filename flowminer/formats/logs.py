"""Tells flows from the records of other logs, which some programs write beside them."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from flowminer.formats.cells import Cells
from flowminer.formats.kernels.machine import Status
from flowminer.formats.plan import Plan, Test
from flowminer.formats.table import Table
from flowminer.formats.verdicts import FLOW, OTHER_LOG, SKIPPED

_PATH_LINE = re.compile(rb"#path\t([!-~]{1,200})\s*")


def first_path_line(table: Table) -> tuple[int, str]:
    """The number of the first line that names a log of Zeek's, and that name; or else the number of lines."""
    odd = np.flatnonzero(table.status != FLOW)
    for number in odd[table.text[table.starts[odd]] == ord("#")].tolist():
        if found := _PATH_LINE.fullmatch(table.line(number)):
            return number, found[1].decode()
    return len(table.status), ""


def mark_other_logs(cells: Mapping[int, Cells], status: Status, plan: Plan) -> None:
    if plan.other_log:  # its lines need not even be whole
        status[status != SKIPPED] = OTHER_LOG
    elif plan.tests:
        undecided = status == FLOW
        for test in plan.tests:
            applies = _applies(test, cells, undecided)
            status[applies] = FLOW if test.is_flow else OTHER_LOG
            undecided &= ~applies


def _applies(test: Test, cells: Mapping[int, Cells], rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    skip, codes = (~rows).view(np.uint8), np.empty(len(rows), np.int32)
    applies = np.zeros_like(rows) if test.columns else rows.copy()
    for column in test.columns:
        if test.values:
            texts = cells[column].distinct(skip, codes).written().strings()
            applies |= np.array([*(bool(re.fullmatch(test.values, text)) for text in texts), False])[codes]
        else:
            applies |= ~cells[column].missing(skip)
    return applies
