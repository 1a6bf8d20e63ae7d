import os
import sys
from importlib.util import find_spec

import pytest

from flowminer.batch import files
from flowminer.batch.spark import archive


@pytest.fixture(scope="session")
def mount(tmp_path_factory):
    """Spark also knows this folder as viewfs:///mount, which only Hadoop can read."""
    return tmp_path_factory.mktemp("mount")


@pytest.fixture(scope="session")
def spark(program, mount, tmp_path_factory):
    if find_spec("pyspark") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pyspark is not installed")
    program("java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # for a short life
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.hadoop.fs.viewfs.mounttable.default.link./mount": mount.as_uri(),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def master(spark, monkeypatch):
    """Files are cut small, so that a small one has many parts."""
    monkeypatch.setattr(files, "BLOCK_BYTES", 1 << 15)
    monkeypatch.setattr(archive, "PART_BYTES", 1 << 16)
    return spark.sparkContext.master
