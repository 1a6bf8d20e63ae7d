"""Machine instructions for the kernels that scan text.

None checks bounds. Kernels get their text from `padded`, so a read may run a vector past the last line.
numba's cache does not notice edits here: delete `__pycache__` after one.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Text: TypeAlias = NDArray[np.uint8]
Spans: TypeAlias = NDArray[np.uint32]  # shape (cells, 2): where each cell starts and ends in a Text
Status: TypeAlias = NDArray[np.uint8]  # a Verdict for each line

VECTOR = 64
BOM = 0xBFBBEF  # UTF-8's, in the low bytes of a word
# How a spreadsheet's failed cells start, in the low bytes of a word. A line that starts so is no comment.
CELL_ERRORS = tuple(int.from_bytes(start, "little") for start in b"#N/A #VAL #REF #DIV #NUM #NAM #NUL".split())
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def padded(data: bytes | memoryview) -> Text:
    """A copy with newlines after it, which end every scan."""
    text = np.empty(len(data) + 2 * VECTOR, np.uint8)
    text[: len(data)] = np.frombuffer(data, np.uint8)
    text[len(data) :] = ord("\n")
    return text


def one_cell(cell: str) -> tuple[Text, Spans]:
    data = cell.strip().encode(errors="replace")
    return padded(data), np.array([[0, len(data)]], np.uint32)


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.load(builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer()), align=1)


@intrinsic
def byte_at(_: Any, text: Any, position: Any) -> Any:
    """`text[position]`, without the cost of allowing for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(_load(context, builder, signature, arguments, _BYTE), _WORD)

    return types.int64(text, types.int64), emit


@intrinsic
def word_at(_: Any, text: Any, position: Any) -> Any:
    """Eight bytes, the first in the lowest bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, _WORD)

    return types.int64(text, types.int64), emit


@intrinsic
def matches(_: Any, text: Any, position: Any, byte: Any) -> Any:
    """A bit for each of the next 64 bytes, set where it is `byte`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, VECTOR)
        first = builder.insert_element(vector(None), builder.trunc(arguments[2], _BYTE), ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR)(None))
        equal = builder.icmp_unsigned("==", _load(context, builder, signature, arguments, vector), spread)
        return builder.bitcast(equal, _WORD)

    return types.int64(text, types.int64, types.int64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit
