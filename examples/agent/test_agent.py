import pytest
from agent import answer


@pytest.mark.tracegrade("regressions.jsonl")
def test_regression(case):
    case.check(answer)
