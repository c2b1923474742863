"""Cases, from a file or from Python values."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from tracegrade.core.cases.files import file_rows, read_cases
from tracegrade.core.cases.model import Case
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.record import CaseFile
from tracegrade.features.datasets.files import rows_at


@dataclass(frozen=True)
class Dataset:
    """Checked cases, disabled ones included."""

    name: str
    cases: list[Case] = field(repr=False)
    origin: CaseFile | None = field(default=None, repr=False)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def __len__(self) -> int:
        return len(self.cases)


Cases = Dataset | str | PathLike[str] | Iterable[Mapping[str, Any]]


def load_dataset(source: Cases, *, map: Mapping[str, str] | None = None) -> Dataset:
    """Read a file of cases, or check a list of them. `map` names columns, as in `{"input": "question"}`."""
    mapped = tuple(f"{key}={column}" for key, column in (map or {}).items())
    if isinstance(source, Dataset) and not mapped:
        return source
    if isinstance(source, str | PathLike):
        path = Path(source)
        return Dataset(path.name, read_cases(rows_at(path, mapped)), CaseFile(str(path.absolute()), mapped))
    try:
        rows = to_json(list(source), inf_nan_mode="null")
    except PydanticSerializationError as error:
        raise BadInput(f"a case holds only what JSON can: {error}") from None
    return Dataset("cases", read_cases(file_rows(BytesIO(rows), "cases", mapped)))
