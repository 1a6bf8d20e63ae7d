"""The manual says what the commands do, and its links lead somewhere."""

import doctest
import re
import shlex

import pytest
from typer.main import get_command

from flowminer.cli.main import app
from tests.conftest import ROOT

PAGES = {path: path.read_text() for path in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "".join(PAGES.values())
EXAMPLES = dict(re.findall(r"^\$ flowminer (.*)\n((?:(?!\$ |```).*\n)*)", MANUAL, re.M))
FLAGS = {
    name: {word for option in command.params for word in option.opts if word.startswith("--")}
    for name, command in get_command(app).commands.items()
}


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.S)


def links(path):
    """Each local link's file and anchor."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(PAGES[path])):
        yield (path.parent / name).resolve() if name else path, anchor


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(PAGES[path]), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("arguments", EXAMPLES)
def test_commands_print_what_the_page_shows(cli, arguments):
    assert cli(*shlex.split(arguments)) == (0, EXAMPLES[arguments], "")


def test_python_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, tried = doctest.testfile(str(ROOT / "docs/commands.md"), module_relative=False)
    assert tried and not failed


def test_the_reference_names_every_command_and_flag():
    page = PAGES[ROOT / "docs/commands.md"]
    assert all(f"`{name}`" in page for name in FLAGS)
    table = page.partition("## Flags")[2].partition("## ")[0]
    assert set(re.findall(r"`(--[\w-]+)`", table)) == set().union(*FLAGS.values())


def test_every_command_line_has_only_flags_of_its_command():
    lines = re.findall(rf"(?:flowminer |`)({'|'.join(FLAGS)}) ([^`#\n]*)", MANUAL)
    used = {(name, flag) for name, rest in lines for flag in re.findall(r"--[\w-]+", rest)}
    assert used and {(name, flag) for name, flag in used if flag not in FLAGS[name]} == set()


def test_every_link_and_anchor_resolves():
    broken = [
        f"{path.name}: {target.name}#{anchor}"
        for path in PAGES
        for target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {target for target, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}
