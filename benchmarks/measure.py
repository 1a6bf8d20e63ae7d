"""Clocks and scales for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

FLOWMINER = [sys.executable, "-m", "flowminer"]


def best(work: Callable[[], Any], runs: int = 9, patience: float = 10.0) -> tuple[float, Any]:
    """The shortest of several runs, and the last result. Slow work gets fewer."""
    times: list[float] = []
    while len(times) < runs and sum(times) < patience:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


class Process(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


# A child's peak starts from its parent's size, so a small process stands between.
_MEASURER = """
import os, subprocess, sys, time
began = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def process(*arguments: object, runs: int = 1, program: Sequence[str] = FLOWMINER, **environment: str) -> Process:
    command = [sys.executable, "-c", _MEASURER, *program, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout may keep it too.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    outputs = (subprocess.check_output(command, env=environment) for _ in range(runs))
    return min(Process(*map(float, output.split())) for output in outputs)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")
