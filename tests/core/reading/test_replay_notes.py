import msgspec
import pytest

from tests.support.process import REPOSITORY
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.reading.reader import read_trace
from tracegrade.core.reading.records.record import trace_from_record


@pytest.mark.parametrize(
    "emitter",
    [
        "openinference-openai-0.1.81",
        "openinference-anthropic-3.1.0",
        "openllmetry-openai-0.40.14",
        "openllmetry-openai-0.62.4",
        "pydantic-ai-2.85.0",
        "vercel-ai-6.0.347",
        "mlflow-3.19.0",
    ],
)
def test_the_tools_that_a_model_was_offered_are_kept_in_one_shape(emitter):
    files = sorted((REPOSITORY / "tests/data/traces" / emitter / "tool_loop").glob("[0-9]*.*"))
    trace = read_trace([each for file in files for each in decode_payload(file.read_bytes(), None).fragments])
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in trace.replay.tools}
    assert trace.tool_calls
    assert all(call.arguments.keys() <= offered[call.name]["properties"].keys() for call in trace.tool_calls)
    printed = msgspec.json.decode(msgspec.json.encode(trace))
    assert trace_from_record(printed).replay == trace.replay
