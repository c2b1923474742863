"""Small reports sent over HTTP, where one bad item must not cost the others."""

import io
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from pydantic import ValidationError

from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.tables import read_rows
from tracegrade.core.traces.model import Rejection

MAX_ITEMS = 10_000

Item = TypeVar("Item")


class Receipt(Struct):
    accepted: int
    rejected: list[str]


def read_submissions(
    payload: bytes, what: str, read: Callable[[dict[str, Any]], Item]
) -> tuple[list[Item], Receipt]:
    """Takes one JSON object, an array or JSON Lines. Raises BadInput if none of it can be used."""
    accepted, rejected = [], []
    for number, row in enumerate(read_rows(io.BytesIO(payload), f"{what}.json"), 1):
        if number > MAX_ITEMS:
            raise TooLarge(f"one request may hold {MAX_ITEMS:,} pieces of {what}; send several")
        try:
            if isinstance(row, Rejection):
                raise BadInput(row.reason)
            accepted.append(read(row.fields))
        except BadInput as error:
            rejected.append(f"item {number}: {error}")
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            rejected.append(": ".join([f"item {number}", *map(str, problem["loc"]), message]))
    if not accepted:
        raise BadInput(rejected[0] if rejected else f"the request holds no {what}")
    return accepted, Receipt(len(accepted), rejected)
