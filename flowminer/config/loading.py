"""Reading the config file, and naming every mistake in it."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from flowminer.config.settings import Config
from flowminer.config.values import Section
from flowminer.errors import ConfigError, UsageError

S = TypeVar("S", bound=Section)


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
    _Loader.add_constructor(f"tag:yaml.org,2002:{_scalar}", _Loader.construct_scalar)


def load(file: Path | None, flags: Mapping[str, Any] | None = None) -> Config:
    """The file's settings under the flags that were given. A flag of None was not given."""
    settings = _read(file) if file else {}
    try:
        Config.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(
            "\n".join(f"{file}: {_key(problem)}{_explain(problem)}" for problem in error.errors())
        ) from None
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    if isinstance(given.get("feed"), str | Path) and isinstance(settings.get("feed"), dict):
        given["feed"] = settings["feed"] | {"path": given["feed"]}
    if "window" in given and "slide" not in given:
        settings.pop("slide", None)  # it was chosen for another window
    config = from_flags(Config, settings | given)
    config._file = file
    return config


def from_flags(section: type[S], flags: Mapping[str, Any]) -> S:
    try:
        return section.model_validate(flags)
    except ValidationError as error:
        lines = (_key(problem).replace("_", "-") + _explain(problem) for problem in error.errors())
        raise UsageError("\n".join(f"--{line}" for line in lines)) from None


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            settings = yaml.load(stream, _Loader)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ConfigError(f"{file}: {line}{error.problem}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: is not text in UTF-8 or UTF-16") from None
    if not isinstance(settings, dict | None):
        raise ConfigError(f"{file}: must hold settings such as `min_support: 10%`")
    return settings or {}


def _key(problem: ErrorDetails) -> str:
    # pydantic also lists which branch of a union failed; those steps are not keys.
    steps = [step for step in problem["loc"] if isinstance(step, int) or "[" not in step]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"{path.removeprefix('.')}: " if path else ""


def _explain(problem: ErrorDetails) -> str:
    if problem["type"] == "extra_forbidden":
        similar = get_close_matches(str(problem["loc"][-1]), sorted(set(_keys(Section))), n=1)
        unknown = "unknown key"
        if similar == [problem["loc"][-1]]:
            return f"{unknown} here; check its indentation"
        return f"{unknown}; did you mean {similar[0]}?" if similar else unknown
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    wanted = {"tuple_type": "must be a list", "model_type": "must hold keys and values", "missing": "is required"}
    return wanted.get(problem["type"]) or problem["msg"].replace("Input should", "must")


def _keys(section: type[Section]) -> Iterator[str]:
    yield from section.model_fields
    for subsection in section.__subclasses__():
        yield from _keys(subsection)
