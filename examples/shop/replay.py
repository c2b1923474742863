"""Answers one dataset case for `tracegrade run`. It sends no traces, so tests stay out of the live rates."""

import json
import sys

from app import answer

print(answer(json.load(sys.stdin)["input"]))
