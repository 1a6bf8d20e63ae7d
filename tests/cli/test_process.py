"""What only a real process shows: pipes, signals, a terminal, and what is imported."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from subprocess import PIPE

import pytest

import flowminer
from flowminer.cli import terminal
from tests.conftest import ROOT

COMMAND = [sys.executable, "-m", "flowminer"]
SAMPLE = ROOT / "sample_flows/six_columns.csv"


@pytest.fixture(scope="module", autouse=True)
def compiled():
    flowminer.mine(SAMPLE, kind="frequent")


def shell(arguments, **environment):
    line = f"{shlex.join(COMMAND)} {arguments}"
    return subprocess.run(line, shell=True, capture_output=True, cwd=ROOT, env=os.environ | environment, timeout=100)


@pytest.mark.slow
def test_mine_imports_neither_the_detector_nor_the_daemon():
    done = shell(f"mine {SAMPLE}", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"maximal patterns" in done.stdout and "numba" in imported
    assert not imported & {"flowminer.detect.detector", "flowminer.store", "httpx", "rich", "scipy.linalg.blas"}


def test_help_imports_nothing_slow():
    done = shell("mine --help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"--min-support" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "flowminer.config", "rich"}


def test_version():
    assert shell("--version").stdout.decode() == f"flowminer {flowminer.__version__}\n"


@pytest.mark.slow
@pytest.mark.parametrize(("words", "offered"), [("ru", b"run rules"), ("mine --kind c", b"closed")])
def test_completion(words, offered):
    typed = {"COMP_WORDS": f"flowminer {words}", "COMP_CWORD": str(len(words.split()))}
    assert shell("", _FLOWMINER_COMPLETE="complete_bash", **typed).stdout.split() == offered.split()


@pytest.mark.slow
def test_a_closed_pipe_is_left_quietly():
    done = shell(f"mine - --kind frequent --min-count 2 --json < {shlex.quote(str(SAMPLE))} | head -1")
    assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")


def test_a_full_disk_is_a_failure():
    done = shell("--version > /dev/full")
    assert (done.returncode, done.stderr) == (1, b"flowminer: No space left on device\n")


@pytest.mark.slow
def test_closed_streams():
    done = shell("mine - --json <&- >&-")
    assert done.returncode == 0 and b"Traceback" not in done.stderr


@pytest.mark.slow
def test_a_terminal_that_cannot_show_an_item(tmp_path):
    (tmp_path / "baskets").write_text("日本\n", "utf-8")
    assert b"\\u65e5\\u672c" in shell(f"mine --baskets {tmp_path}/baskets", PYTHONIOENCODING="ascii").stdout


ENDLESS_SEARCH = """
import signal, sys, threading
from flowminer.cli.main import main
from flowminer.mining import miner

def search(*arguments, **keywords):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # as deaf as a kernel
    print("searching", flush=True)
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
miner.mine = search
main()
"""


@pytest.mark.slow
def test_ctrl_c_stops_a_search():
    with subprocess.Popen([sys.executable, "-c", ENDLESS_SEARCH, "mine", SAMPLE], stdout=PIPE, stderr=PIPE) as process:
        try:
            assert process.stdout.readline() == b"searching\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.slow
def test_the_progress_bar_comes_and_goes(program, tmp_path):
    def tmux(*arguments):
        command = [program("tmux"), "-S", tmp_path / "tmux", "-f", os.devnull, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def screen_with(text):
        deadline = time.monotonic() + 60
        while text not in (screen := tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)
        return screen

    os.mkfifo(tmp_path / "pipe")
    tmux("new-session", "-d", "-x", "120", "-y", "40", f"{shlex.join([*COMMAND, 'mine', str(tmp_path / 'pipe')])}; cat")
    try:
        screen_with("Reading")
        (tmp_path / "pipe").write_bytes(SAMPLE.read_bytes())
        assert screen_with("They cover").lstrip().startswith("flows   share  pattern")
    finally:
        tmux("kill-server")


def test_only_a_long_compile_is_announced(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(terminal, "complain", lambda message: said.set())
    trivial = terminal.CompileNotice(patience=600)
    trivial.start()
    trivial.end()
    assert not said.is_set()
    terminal.CompileNotice(patience=0).start()
    assert said.wait(10)
