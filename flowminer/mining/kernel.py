"""How the miner's inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_CACHED_BYTES = 1 << 18  # so much stays in the processor's cache anyway

# Kernels allocate nothing: their callers do. Without numba's runtime, passing an array on costs no reference count.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A loop that Python calls."""
    return cast(Function, njit(cache=True, **_OPTIONS)(function))


def step(function: Function) -> Function:
    """A part of a kernel of the same file. It is cached within its caller, and Python cannot call it."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return cast(Function, njit(forceinline=True, **options)(function))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to load an element: a walk up a large tree mostly waits for memory."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(data, [builder.zext(arguments[1], cgutils.intp_t)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        hints = map(cgutils.int32_t, (1, 3, 1))  # For writing, into every cache level, as data.
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *hints])

    return types.void(array, index), emit


prefetch: Callable[[Array, Any], None] = cast(Any, intrinsic)(_prefetch)


def record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def aligned(count: int, dtype: np.dtype[Any]) -> Array:
    """An unfilled array that starts on a cache line, if it is large enough for that to pay."""
    if count * dtype.itemsize < _CACHED_BYTES:
        return np.empty(count, dtype)
    raw = np.empty(count * dtype.itemsize + 64, np.uint8)
    return np.frombuffer(raw.data, dtype, count, -raw.ctypes.data % 64)


def scatter(count: int) -> NDArray[np.uint64]:
    """Fixed, random-looking keys for 0 to count - 1. Their sum hashes a set in whatever order it is given."""
    keys = np.arange(1, count + 1, dtype=np.uint64)
    for _ in range(3):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def empty_slots(entries: int) -> NDArray[np.int32]:
    """A hash table, a power of two long, that so many entries leave at least half empty."""
    return np.full(2 << entries.bit_length(), -1, np.int32)
