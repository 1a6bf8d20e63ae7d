"""Keeping the process's memory near what it uses."""

import ctypes

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it


def release_freed_memory() -> None:
    """A slide's large temporary arrays leave holes between the panes, which glibc otherwise keeps."""
    if _malloc_trim is not None:
        _malloc_trim(0)
