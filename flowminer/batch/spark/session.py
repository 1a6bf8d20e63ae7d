"""Finding or starting a Spark session, and putting Spark's failures in plain words."""

from __future__ import annotations

import atexit
import logging
import os
import pickle
import re
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeAlias

from flowminer.config import Config
from flowminer.errors import FlowminerError, UsageError

log = logging.getLogger(__name__)

Session: TypeAlias = Any
Rdd: TypeAlias = Any

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?\])?|local-cluster\[.+\]|spark://.+|k8s://.+|yarn")
_JAVA = "Java 17 or later: install it (on Debian, apt install default-jre-headless), or set JAVA_HOME"
_CAUSE = re.compile(r"^(?:: |Caused by: )?([\w.$]*(?:Error|Exception)\w*: \S.*)$", re.M)
_started: list[Session] = []  # by us; it serves later calls too, until the program ends


def session_for(master: str | None) -> Session:
    """The program's own session if it has one."""
    if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
        raise FlowminerError("--spark needs the Spark extra: pip install 'flowminer[spark]'")
    with plain_failures():
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        running = SparkContext._active_spark_context
        if running is not None and master not in (None, running.master):
            if any(session.sparkContext is running for session in _started):
                _started.pop().stop()
                running = None
            else:
                log.warning("a Spark session on %s is running, and is used instead of %s", running.master, master)
        return _start(master or "") if running is None else SparkSession.builder.getOrCreate()


def _start(master: str) -> Session:
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    if not _MASTER.fullmatch(master):
        raise UsageError(f"--spark: {master!r} is no master; give local[*], spark://HOST:7077, yarn or k8s://URL")
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        raise FlowminerError(f"--spark needs {_JAVA}")
    builder = SparkSession.builder.master(master).appName("flowminer").config("spark.ui.showConsoleProgress", "false")
    if master.startswith("local"):  # nothing on another machine has any business with it
        builder.config("spark.ui.enabled", "false")
        builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if master.startswith(("local", "spark://")):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    results = os.dup(1)
    os.dup2(2, 1)  # the JVM inherits this, so whatever it prints stays out of the results
    try:
        _started[:] = [builder.getOrCreate()]
    except PySparkRuntimeError:
        raise FlowminerError(f"Spark did not start; see its message above. It needs {_JAVA}") from None
    finally:
        os.dup2(results, 1)
        os.close(results)
    atexit.unregister(_stop)
    atexit.register(_stop)
    return _started[0]


def _stop() -> None:
    from pyspark import SparkContext

    if _started and _started[0].sparkContext is SparkContext._active_spark_context:
        _started.pop().stop()


@contextmanager
def plain_failures() -> Iterator[None]:
    """Spark reports a failure as hundreds of lines of stack, of which one or two name the cause."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # no row goes through pandas
        from py4j.protocol import Py4JError  # type: ignore[import-untyped]
        from pyspark.errors import PySparkException

        try:
            yield
        except (Py4JError, PySparkException) as error:
            causes = _CAUSE.findall(str(error)) or [str(error).strip().partition("\n")[0]]
            if "No module named" in str(error):
                causes = [
                    "its executors lack flowminer[spark]; install it there, and name its python in PYSPARK_PYTHON"
                ]
            raise FlowminerError(f"Spark failed: {causes[-1][:500]}") from error


def for_executors(config: Config) -> Config:
    """Without the settings that may hold a secret, and with times such as -20m as the driver reads them."""
    return config.model_copy(
        update={"webhooks": (), "alertmanagers": (), "http": Config().http, "period": config.period}
    )


def map_in_arrow(frame: Any, task: Callable[[Iterator[Any]], Iterable[Any]]) -> Rdd:
    """The objects that `task` makes of each partition's Arrow batches."""

    def pickled(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa

        for result in task(batches):
            yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})

    return frame.mapInArrow(pickled, "result binary").rdd.map(lambda row: pickle.loads(row[0]))
