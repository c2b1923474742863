"""Marks for tests that the default run leaves out."""

import os

import pytest

slow = pytest.mark.skipif(not os.environ.get("TRACEGRADE_TEST_SLOW"), reason="set TRACEGRADE_TEST_SLOW=1")
