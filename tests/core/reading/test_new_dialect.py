"""The dialect that docs/extending.md shows works as written."""

import re
import textwrap

from tests.core.reading.spans import read, span
from tests.support.process import REPOSITORY
from tracegrade.core.reading import dialects


def test_the_documented_dialect_reads_its_spans(monkeypatch):
    section = (REPOSITORY / "docs/extending.md").read_text().split("## A dialect")[1]
    example = {}
    exec(textwrap.dedent(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]), example)
    monkeypatch.setitem(dialects._BY_MARKER, example["MARKER"], example["Acme"]())

    call = {"acme.step": "completion"}
    trace = read(span(1, attributes=call | {"acme.request": "Hello?", "acme.response": "Hello."}))
    assert (trace.kind, trace.input, trace.output) == ("llm", "Hello?", "Hello.")
    assert "ACME_RECORD_TEXT" in read(span(1, attributes=call)).gaps["output"]
