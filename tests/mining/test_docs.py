import doctest
from pathlib import Path

from flowminer.mining import limits

PAGE = Path(__file__).parents[2] / "docs" / "mining.md"


def test_the_examples_run():
    failed, attempted = doctest.testfile(str(PAGE), module_relative=False)
    assert attempted
    assert not failed


def test_the_page_lists_every_limit():
    listed = [
        line.split()[1]
        for line in PAGE.read_text().partition("## Limits")[2].splitlines()
        if line.startswith("| ") and line[2].isdigit()
    ]
    assert sorted(listed) == sorted(f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_"))
