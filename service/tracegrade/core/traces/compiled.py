"""Configuration values that are compiled once and written back as their source."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

from pydantic_core import CoreSchema, core_schema


class Compiled:
    """Usable as the type of a pydantic field. A subclass raises ValueError for a source it cannot use."""

    source: Any

    def __init__(self, source: Any) -> None:
        self.source = source

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.no_info_after_validator_function(
            cls._validate,
            core_schema.any_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda compiled: compiled.source),
        )

    @classmethod
    def _validate(cls, value: object) -> Self:
        return value if isinstance(value, cls) else cls(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.source == other.source

    def __hash__(self) -> int:
        return hash(type(self))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        return str(self.source)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message about a name that is not among `choices`."""
    names = list(choices)
    close = get_close_matches(word.lower(), names, n=1)
    return f"did you mean `{close[0]}`?" if close else f"use one of: {', '.join(names)}"
