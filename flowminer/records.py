"""How a record of the state says that a part of it is large and never changes.

Each stage keeps its state in annotated dataclasses, and the store turns those into JSON. A `WrittenOnce` value inside
one is stored apart, with its arrays, and the JSON only names it. The store passes the functions that do so as
pydantic's context.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray


class WrittenOnce:
    """The base of frozen dataclasses that hold arrays."""

    def narrow(self) -> None:
        """Says that it will seldom be read, so that it may trade time for memory. Its value stays the same."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        # Every use of the class must reach the wrapper, so the wrapper takes over the schema's reference.
        fields = dict(handler.resolve_ref_schema(handler(source)))
        reference = fields.pop("ref", None)
        write = core_schema.wrap_serializer_function_ser_schema(
            lambda value, dump, info: info.context.put_value(value, dump), schema=fields, info_arg=True
        )
        return core_schema.with_info_wrap_validator_function(
            lambda name, build, info: info.context.get_value(name, build, source),
            fields,
            ref=reference,
            serialization=write,
        )


class _StoredArray:
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        write = core_schema.plain_serializer_function_ser_schema(
            lambda array, info: info.context.put_array(array), info_arg=True
        )
        return core_schema.with_info_plain_validator_function(
            lambda name, info: info.context.get_array(name), serialization=write
        )


class Verbatim:
    """Marks a JSON value that comes back exactly as it was, as a line of the feed must."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.any_schema()


Int32s: TypeAlias = Annotated[NDArray[np.int32], _StoredArray]
Int64s: TypeAlias = Annotated[NDArray[np.int64], _StoredArray]
UInt64s: TypeAlias = Annotated[NDArray[np.uint64], _StoredArray]
Floats: TypeAlias = Annotated[NDArray[np.float64], _StoredArray]
