import io
import json
import logging
import sys
from typing import NamedTuple

import pytest

from flowminer.cli.main import main
from flowminer.cli.terminal import CompileNotice
from tests.conftest import ROOT


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, in the project's folder."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(CompileNotice, "_say", lambda self: None)

    def run(*arguments, stdin=b""):
        ours = logging.getLogger("flowminer")
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as leaving:
            patch.setattr(sys, "argv", ["flowminer", *map(str, arguments)])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
            patch.setattr(logging.root, "handlers", [])
            level = ours.level
            try:
                main()
            finally:
                ours.setLevel(level)
        return Outcome(leaving.value.code or 0, *capsys.readouterr())

    return run
