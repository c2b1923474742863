import base64
import random

from tracegrade.core.pipeline.sample_size import HOPELESS_BYTES, without_hopeless_fields
from tracegrade.core.traces.model import ToolCall, Trace


def with_result(text):
    return Trace(trace_id="t", output="Done.", tool_calls=[ToolCall("read", result=text)])


def test_a_field_that_cannot_fit_is_dropped_before_it_is_redacted():
    kept = without_hopeless_fields(with_result("é " * (HOPELESS_BYTES // 2)))
    assert kept == Trace(trace_id="t", output="Done.", gaps={"tool_calls": "too large to keep"})


def test_one_that_is_large_only_for_its_image_stays():
    trace = with_result(base64.b64encode(random.Random(1).randbytes(HOPELESS_BYTES)).decode())
    assert without_hopeless_fields(trace) == trace
