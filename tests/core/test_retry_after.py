import time
from email.utils import formatdate

import pytest

from tracegrade.core.retry_after import retry_after_seconds


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("2", 2), ("0.5", 0.5), (None, 0), ("", 0), ("soon", 0), ("-3", 0), ("nan", 0), ("inf", 3600)],
)
def test_seconds(header, seconds):
    assert retry_after_seconds(header) == seconds


def test_a_date():
    assert retry_after_seconds(formatdate(time.time() + 86400, usegmt=True)) == 3600
    assert retry_after_seconds(formatdate(0, usegmt=True)) == 0
