"""Frequent patterns and incidents in network flows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowminer.errors import ConfigError, FlowminerError, InputError, UsageError

if TYPE_CHECKING:
    from flowminer.batch import (
        Change,
        Changes,
        History,
        Pattern,
        Patterns,
        Rule,
        Rules,
        SlowGroup,
        SlowGroups,
        diff,
        explain,
        mine,
        rules,
        slow,
        top,
    )

__version__ = "0.1.0"
__all__ = [
    "Change",
    "Changes",
    "ConfigError",
    "FlowminerError",
    "History",
    "InputError",
    "Pattern",
    "Patterns",
    "Rule",
    "Rules",
    "SlowGroup",
    "SlowGroups",
    "UsageError",
    "diff",
    "explain",
    "mine",
    "rules",
    "slow",
    "top",
]


def __getattr__(name: str) -> Any:
    # numba takes a good part of a second to import, and `--help` does not need it.
    if name in __all__:
        return getattr(import_module("flowminer.batch"), name)
    raise AttributeError(f"module 'flowminer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _give_numba_a_cache() -> None:
    """numba keeps compiled kernels beside their source or in the user's cache, and fails if it can write neither."""
    import os

    cache = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
    while cache != os.path.dirname(cache) and not os.path.exists(cache):
        cache = os.path.dirname(cache)
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(folder, os.W_OK) for folder in (*__path__, cache)):
        import atexit
        import shutil
        import tempfile

        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="flowminer-kernels-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


_give_numba_a_cache()
