import configparser
import subprocess
import sys
from pathlib import Path

UNIT = Path(__file__).parents[2] / "systemd" / "flowminer.service"


def test_systemd_has_no_remark_on_the_unit(program, tmp_path):
    # verify wants the program to exist.
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/flowminer/bin/flowminer", sys.executable))
    result = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and UNIT.name not in result.stderr


def test_the_exposure_is_at_most_two_and_a_half(program):
    command = [program("systemd-analyze"), "security", "--offline=true", "--threshold=25", UNIT]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_kernels_can_be_compiled_and_cached():
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(UNIT)
    service = unit["Service"]
    assert service["Environment"] == f"NUMBA_CACHE_DIR=/var/cache/{service['CacheDirectory']}"
    assert "MemoryDenyWriteExecute" not in service
