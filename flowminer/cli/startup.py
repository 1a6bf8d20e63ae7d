"""Settings of the interpreter that suit a command. A program that imports flowminer is left alone."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_OBJECTS_PER_COLLECTION = 1_000_000  # more than the imports make
_USUAL_THRESHOLDS = gc.get_threshold()
_SWITCH_SECONDS = 0.0003


@contextmanager
def quick_start() -> Iterator[None]:
    # Imports make some hundred thousand objects that live to the end. Searching them for garbage, again and again and
    # then at exit, took a quarter of a short run.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # A thread that comes back from a kernel would otherwise wait 5 ms for one that is running Python.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # numpy would start a thread for each core, to spin in wait for large matrix products. There are none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Where SciPy happens to be installed, numba imports its linear algebra, which no kernel uses. To Python, an entry
    # of None is a module that is not there.
    modules: dict[str, Any] = sys.modules
    is_hidden = modules.setdefault("scipy.linalg", None) is None
    try:
        yield
    finally:
        if is_hidden:
            del modules["scipy.linalg"]


def collect_promptly() -> None:
    """For a command that runs long, once its imports are done."""
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)
