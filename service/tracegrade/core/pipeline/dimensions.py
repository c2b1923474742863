"""A unit's dimensions: the value of each `segment_by` field, with the field's name."""

from functools import lru_cache

import msgspec

Dimensions = tuple[tuple[str, str], ...]  # (field, value), in the configured order

NO_VALUE, OTHER = "(none)", "(other)"
MAX_VALUES = 100  # of one field in one monitor; the rest share OTHER
# Stands for the field of a value that was stored without its field's name, before schema 9.
UNNAMED = ""


def segment_of(dimensions: Dimensions) -> str:
    """What reports call `segment`: the first field's value."""
    return dimensions[0][1] if dimensions else ""


def unnamed(segment: str) -> Dimensions:
    return ((UNNAMED, segment),) if segment else ()


@lru_cache(maxsize=16384)
def encode_dimensions(dimensions: Dimensions) -> str:
    return msgspec.json.encode(dict(dimensions)).decode()


@lru_cache(maxsize=16384)
def decode_dimensions(text: str) -> Dimensions:
    return tuple(msgspec.json.decode(text, type=dict[str, str]).items())
