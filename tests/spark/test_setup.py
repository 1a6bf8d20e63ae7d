import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import flowminer
from flowminer.batch.spark.session import for_executors
from flowminer.config import load
from tests.spark.traffic import traffic

pytestmark = pytest.mark.slow

needs_pyspark = pytest.mark.skipif(find_spec("pyspark") is None, reason="pyspark is not installed")


def run(*arguments, **environment):
    command = [sys.executable, "-m", "flowminer", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=120)


def test_importing_needs_no_pyspark():
    script = "import sys, flowminer.batch.spark, flowminer.cli.incidents; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(flowminer.FlowminerError, match=r"pip install 'flowminer\[spark\]'"):
        flowminer.mine("flows.csv", spark="local[2]")


def test_standard_input_is_refused():
    with pytest.raises(flowminer.UsageError, match="standard input"):
        flowminer.mine("-", spark="local[2]")


def test_executors_get_no_secrets():
    config = load(None, {"webhooks": [{"url": "http://127.0.0.1:1/hunter2"}], "min_count": 5})
    assert not for_executors(config).webhooks and for_executors(config).min_count == 5


@needs_pyspark
def test_without_java(tmp_path):
    done = run("mine", tmp_path, "--spark", "local[2]", JAVA_HOME=str(tmp_path))
    assert (done.returncode, done.stdout) == (1, "") and "Java 17" in done.stderr and "Traceback" not in done.stderr


def test_the_command_starts_spark_and_prints_only_results(spark, tmp_path):
    traffic(10, 100).write_csv(path := tmp_path / "flows.csv")
    done = run("mine", path, "--json", "--spark", "local[1]", JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1")
    assert (done.returncode, done.stdout) == (0, "".join(flowminer.mine(path).json_lines())), done.stderr
