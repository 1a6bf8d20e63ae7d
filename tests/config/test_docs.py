"""The page and the example file describe the settings as they are."""

import re

import pytest
import yaml

from flowminer.config import Config, load
from flowminer.config.values import Section
from flowminer.schema.filters import Filter
from tests.conftest import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()
EXAMPLE = (ROOT / "config/flowminer.yaml").read_text()
DEFAULTS = dict(re.findall(r"^\| `(\w+)` \| ?`?(.*?)`? \| ", PAGE.partition("## Filters")[0], re.M))


def keys(section):
    return set(section.model_fields).union(
        *(keys(part) for part in section.__subclasses__() if part.__name__[0] != "_")
    )


def uncommented(text):
    return re.sub(r"^#(?=\w|  )", "", text, flags=re.M)


def in_force(config):
    derived = {
        "fields": config.encoding.fields,
        "min_support": config.support,
        "sensitivity": config.level_for("surge", {}),
    }
    settings = {key: getattr(config, key) for key in Config.model_fields}
    return settings | derived | dict(zip(("window", "slide"), config.extents(rows=False), strict=True))


def test_every_key_is_described():
    assert list(DEFAULTS) == list(Config.model_fields) == list(yaml.safe_load(uncommented(EXAMPLE)))
    assert {key for key in keys(Section) if f"`{key}`" not in PAGE or key not in EXAMPLE} == set()


def test_the_defaults_on_the_page_are_the_defaults(loaded):
    config = loaded("\n".join(f"{key}: {value}" for key, value in DEFAULTS.items()))
    assert in_force(config) == in_force(Config())


def test_the_example_is_valid_as_it_stands_and_uncommented(loaded):
    assert in_force(load(ROOT / "config/flowminer.yaml")) == in_force(Config())
    full = in_force(loaded(uncommented(EXAMPLE)))
    assert {key for key, value in in_force(Config()).items() if full[key] != value} == {
        key for key, default in DEFAULTS.items() if not default
    }


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(.*?)```", PAGE, re.S))
def test_the_examples_on_the_page_are_valid(loaded, text):
    assert loaded(text).model_fields_set == set(yaml.safe_load(text))


def test_the_filters_on_the_page_are_valid():
    filters = re.findall(r"`(\w+!?=[^`]+)`", PAGE)
    assert [Filter.parse(text).text for text in filters] == filters != []
