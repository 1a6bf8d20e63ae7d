"""Machine instructions for the kernels that scan text.

None checks bounds. Kernels get their text from `padded`, so a read may run a vector past the last line.
numba's cache does not notice edits here: delete `__pycache__` after one.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Text: TypeAlias = NDArray[np.uint8]
Spans: TypeAlias = NDArray[np.uint32]  # shape (cells, 2): where each cell starts and ends in a Text
Status: TypeAlias = NDArray[np.uint8]  # a Verdict for each line

VECTOR = 64
BOM = 0xBFBBEF  # UTF-8's, in the low bytes of a word
# How a spreadsheet's failed cells start, in the low bytes of a word. A line that starts so is no comment.
CELL_ERRORS = tuple(int.from_bytes(start, "little") for start in b"#N/A #VAL #REF #DIV #NUM #NAM #NUL".split())
signed = cast(Callable[[Any], int], np.int64)  # numba turns arithmetic on mixed kinds of integer into floats

_Function = TypeVar("_Function", bound=Callable[..., Any])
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


def inner(function: _Function) -> _Function:
    """Compiles a function that only kernels call and that allocates nothing: it counts no references to arrays."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, njit(error_model="numpy", **options)(function))


def _instruction(definition: Callable[..., Any]) -> Callable[..., int]:
    return cast(Callable[..., int], intrinsic(definition))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


@_instruction
def byte_at(_: Any, text: Any, position: Any) -> Any:
    """`text[position]`, without the cost of allowing for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.load(_pointer(context, builder, signature, arguments, _BYTE), align=1), _WORD)

    return types.int64(text, types.int64), emit


@_instruction
def word_at(_: Any, text: Any, position: Any) -> Any:
    """Eight bytes, the first in the lowest bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _WORD), align=1)

    return types.int64(text, types.int64), emit


@_instruction
def matches(_: Any, text: Any, position: Any, byte: Any) -> Any:
    """A bit for each of the next 64 bytes, set where it is `byte`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_BYTE, VECTOR)
        first = builder.insert_element(vector(None), builder.trunc(arguments[2], _BYTE), ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR)(None))
        equal = builder.icmp_unsigned(
            "==", builder.load(_pointer(context, builder, signature, arguments, vector), align=1), spread
        )
        return builder.bitcast(equal, _WORD)

    return types.int64(text, types.int64, types.int64), emit


@_instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@_instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to bring `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments, _BYTE)
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to be read, soon, as data
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *(flag.type for flag in flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [pointer, *flags])
        return _WORD(0)

    return types.int64(array, types.int64), emit
