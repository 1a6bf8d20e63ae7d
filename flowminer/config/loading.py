"""Reading the config file, and naming every mistake in it."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from flowminer.config.settings import Config
from flowminer.config.values import Section
from flowminer.errors import ConfigError, UsageError

S = TypeVar("S", bound=Section)

MAX_FILE_BYTES = 4 << 20
_WITH_PATHS = ("paths", "state_dir", "http", "feed", "alertmanagers", "webhooks", "notify", "pagerduty")
_WANTED = {
    "tuple_type": "must be a list",
    "model_type": "must hold keys and values",
    "dict_type": "must hold keys and values",
    "string_type": "must be one value",
    "int_parsing": "must be a whole number",
    "bool_parsing": "must be true or false",
    "missing": "is required",
}


class _Loader(yaml.SafeLoader):
    """Leaves every scalar as text for the settings to read: YAML would make 22:30 a number and `no` a switch."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        # A key with nothing after it, as when its entries are commented out, keeps its default.
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value is not None}


for _scalar in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_scalar}", _Loader.yaml_constructors["tag:yaml.org,2002:str"])


def load(file: Path | None, flags: Mapping[str, Any] | None = None) -> Config:
    """The file's settings under the flags that were given. A flag of None was not given."""
    settings = _checked(file) if file else {}
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    if isinstance(given.get("feed"), str | Path) and "feed" in settings:
        given["feed"] = dict(settings["feed"]) | {"path": given["feed"]}
    if "window" in given and "slide" not in given:
        settings.pop("slide", None)  # it was chosen for another window
    config = from_flags(Config, settings | given)
    config._file = file
    return config


def from_flags(section: type[S], flags: Mapping[str, Any]) -> S:
    try:
        return section.model_validate(flags)
    except ValidationError as error:
        raise UsageError("\n".join(f"--{line}" for line in mistakes_in(error, "-"))) from None


def _checked(file: Path) -> dict[str, Any]:
    """The file's settings, with their paths made absolute."""
    settings = _read(file)
    mistakes: list[str] = []
    while True:
        try:
            config = Config.model_validate(settings, context=str(file.absolute().parent))
            break
        except ValidationError as error:
            mistakes += mistakes_in(error)
            # Settings are compared with each other only once each is good, so try again without the bad ones.
            bad = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            if not bad & settings.keys():
                break
            settings = {key: value for key, value in settings.items() if key not in bad}
    if mistakes:
        raise ConfigError("\n".join(f"{file}: {mistake}" for mistake in mistakes))
    return settings | {key: getattr(config, key) for key in _WITH_PATHS if key in settings}


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{file}: is over the limit of {MAX_FILE_BYTES >> 20} MiB for a config file")
        settings = yaml.load(data, _Loader)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{file}: {_syntax_mistake(error)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: is not text in UTF-8 or UTF-16") from None
    except RecursionError:
        raise ConfigError(f"{file}: is nested too deeply") from None
    if not isinstance(settings, dict | None):
        raise ConfigError(f"{file}: must hold settings such as `min_support: 10%`, with a space after each colon")
    return settings or {}


def _syntax_mistake(error: yaml.MarkedYAMLError) -> str:
    mark, problem = error.problem_mark, str(error.problem)
    if "expected ':'" in problem:  # noticed only on a later line
        mark, problem = error.context_mark, "a key needs a colon and a plain space after it"
    elif re.search(r"\b(alias|anchor|tag)\b", f"{error.context} {problem}"):
        # PyYAML quotes an unknown alias or tag, which may be a password that starts with * or !.
        problem = "put quotes around a value that starts with *, & or !"
    elif "'\\t'" in problem:
        problem = "indent with spaces, not tabs"
    return f"line {mark.line + 1}: {problem}" if mark else problem


def mistakes_in(error: ValidationError, joiner: str = "_", keys_of: type[BaseModel] = Section) -> Iterator[str]:
    for problem in error.errors():
        yield from (_key(problem).replace("_", joiner) + _explain(problem, keys_of)).split("\n")


def _key(problem: ErrorDetails) -> str:
    # pydantic also lists which branch of a union failed; those steps are not keys.
    steps = [step for step in problem["loc"] if isinstance(step, int) or "[" not in step]
    if problem["type"] == "extra_forbidden":  # with no space after its colon, a key runs on into its value
        steps[-1:] = [re.sub(r"(?s)[:=].*", "...", str(problem["loc"][-1]))]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"{path.removeprefix('.')}: " if path else ""


def _explain(problem: ErrorDetails, keys_of: type[BaseModel]) -> str:
    if problem["type"] == "extra_forbidden":
        similar = get_close_matches(str(problem["loc"][-1]), sorted(set(_keys(keys_of))), n=1)
        unknown = "unknown key"
        if similar == [problem["loc"][-1]]:
            return f"{unknown} here; check its indentation"
        return f"{unknown}; did you mean {similar[0]}?" if similar else unknown
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    return _WANTED.get(problem["type"]) or problem["msg"].replace("Input should", "must").replace(
        "String should", "must"
    )


def _keys(section: type[BaseModel]) -> Iterator[str]:
    yield from (field.alias or name for name, field in section.model_fields.items())
    for subsection in section.__subclasses__():
        yield from _keys(subsection)
