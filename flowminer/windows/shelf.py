"""How arrays get into a snapshot: under names whose content never changes, so that each is written once."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

from flowminer.schema.flows import Flows

Arrays: TypeAlias = dict[str, NDArray[Any]]
Shelf: TypeAlias = dict[str, Callable[[], Arrays]]
Load: TypeAlias = Callable[[str], Mapping[str, NDArray[Any]]]
State: TypeAlias = dict[str, Any]  # what JSON can hold


def new_name() -> str:
    return secrets.token_hex(8)


def shelve(shelf: Shelf, name: str, flows: Flows) -> str:
    shelf[name] = lambda: {column: array for column, array in vars(flows).items() if array is not None}
    return name


def unshelve(load: Load, name: str) -> Flows:
    return Flows(**load(name))
