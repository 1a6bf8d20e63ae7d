import doctest
import re
import shlex

import pytest
from typer.main import get_command

from flowminer.cli.main import app
from tests.conftest import ROOT

PAGE = (ROOT / "docs/commands.md").read_text()
MANUAL = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
EXAMPLES = dict(re.findall(r"^\$ flowminer (.*)\n((?:(?!\$ |```).*\n)*)", MANUAL, re.M))


@pytest.mark.parametrize("arguments", EXAMPLES)
def test_commands_print_what_the_page_shows(cli, arguments):
    assert cli(*shlex.split(arguments)) == (0, EXAMPLES[arguments], "")


def test_python_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, tried = doctest.testfile(str(ROOT / "docs/commands.md"), module_relative=False)
    assert tried and not failed


def test_the_table_of_flags_is_true():
    rows = re.findall(r"^\| (`--.*?) \| (.*?) \|", PAGE, re.M)
    listed = {
        (name, flag) for flags, names in rows for flag in re.findall("`(.*?)`", flags) for name in names.split(", ")
    }
    commands = get_command(app).commands
    options = {(name, word) for name, command in commands.items() for option in command.params for word in option.opts}
    assert listed == {(name, word) for name, word in options if word.startswith("--")}
    assert all(f"| `{name}" in PAGE for name in commands)
