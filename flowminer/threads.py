"""Spreading work over the processor's cores. The kernels release the interpreter's lock, so threads will do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(_CORES, 8)  # past this, the Python between the kernels is the limit


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork does not copy threads."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="flowminer")


def interruptibly(work: Callable[[], Result]) -> Result:
    """A kernel does not see Ctrl-C, but a thread that waits for it does."""
    worker = ThreadPoolExecutor(1, thread_name_prefix="flowminer")
    try:
        future = worker.submit(work)
        while not wait([future], timeout=0.1).done:
            pass  # a signal that lands on another thread, or just before a wait, is handled only when the wait ends
        return future.result()
    finally:
        worker.shutdown(wait=False)


def spread(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Like `map`, a few tasks ahead. If `tasks` fails, the results before that still come."""
    ahead: deque[Future[Result]] = deque()
    remaining, failure = iter(tasks), None
    while True:
        try:
            ahead.append(_pool(os.getpid()).submit(work, next(remaining)))
        except StopIteration:
            break
        except Exception as error:
            failure = error
            break
        if len(ahead) > THREADS:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()
    if failure is not None:
        raise failure
