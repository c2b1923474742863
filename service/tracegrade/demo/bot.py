"""The bot. Version v2 is slower, and moves one model to a prompt that gives up on anything about money."""

import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

SERVICE = "support-bot"
_MODELS = ("support-large", "support-mini")
_OCCASIONAL_FAILURE = 0.03
_CANARY_SHARE, _CANARY_SLOWNESS = 0.5, 1.8
_NEW_SUBJECT_SHARE = 0.15
_CUSTOMERS = 5000
_APOLOGY = "I am sorry, I cannot help with that."

# What the customer asks, the tool that the bot calls, and what the tool finds.
_TOPICS = (
    ("Where is my order {}?", "track_order", "ships tomorrow"),
    ("Can I change the delivery address of {}?", "change_address", "can be redirected until it ships"),
    ("The lamp in order {} arrived broken.", "replace_item", "gets a replacement this week"),
    ("How do I send back the boots from {}?", "start_return", "has a return label waiting"),
    ("คำสั่งซื้อ {} จะมาถึงเมื่อไหร่", "track_order", "ships tomorrow"),
    (
        "Please refund order {}, and write to me at customer@example.com.",
        "refund",
        "will be refunded in 3 days",
    ),
    ("I was charged twice for {}.", "refund", "had its second charge reversed"),
    ("My discount code did not apply to {}.", "refund", "is credited with the discount"),
    ("Когда вернут деньги за заказ {}?", "refund", "will be refunded in 3 days"),
    ("订单 {} 可以退款吗？", "refund", "will be refunded in 3 days"),
)
# The bot was never built for these. It answers as if asked where the order is, which no grader minds.
_NEW_SUBJECT = (
    "Is the heater in {} part of the safety recall?",
    "I read about a safety recall. Can I still use the heater from {}?",
    "Does the heater recall cover {}?",
    "My heater ({}) is on the recall list. Is it safe?",
    "Heater safety recall: what happens to {}?",
)
_ORDER = re.compile(r"A-\d{5}")


def reply(question: str, version: str) -> dict[str, Any]:
    """The output and tool calls, as fields of a trace."""
    order = _ORDER.findall(question)[0]
    known = (topic for topic in _TOPICS if question.startswith(topic[0].partition("{}")[0]))
    _, tool, finding = next(known, _TOPICS[0])
    output = _APOLOGY if version == "v2" and tool == "refund" else f"Order {order} {finding}."
    return {
        "output": output,
        "tool_calls": [{"name": tool, "arguments": {"order": order}, "result": finding}],
    }


def conversation(chance: random.Random, time: float, *, canary: bool, recall: bool = False) -> dict[str, Any]:
    """One exchange as a plain record. With `canary`, some go to v2. With `recall`, some ask something new."""
    is_new = recall and chance.random() < _NEW_SUBJECT_SHARE
    wording = chance.choice(_NEW_SUBJECT) if is_new else chance.choice(_TOPICS)[0]
    question = wording.format(f"A-{chance.randrange(10_000, 100_000)}")
    model, customer = chance.choice(_MODELS), chance.randrange(_CUSTOMERS)
    version = "v2" if canary and customer < _CANARY_SHARE * _CUSTOMERS else "v1"
    record = reply(question, version if model == "support-mini" else "v1")
    if chance.random() < _OCCASIONAL_FAILURE:
        record["output"] = _APOLOGY
    slowness = _CANARY_SLOWNESS if version == "v2" else 1
    return record | {
        "trace_id": f"{chance.getrandbits(128):032x}",
        "time": datetime.fromtimestamp(time, UTC),
        "service": SERVICE,
        "user_id": f"customer-{customer}",
        "model": model,
        "attributes": {"version": version},
        "input": question,
        "duration_ms": round(slowness * chance.lognormvariate(6.8, 0.3)),
    }


def history(now: float, hours: int, canary_hours: int, recall_hours: int) -> Iterator[dict[str, Any]]:
    """Six exchanges a minute, up to now. The same ones every time, but for their times."""
    chance = random.Random(1)
    for ago in range(hours * 3600, 0, -10):
        yield conversation(
            chance, now - ago, canary=ago <= canary_hours * 3600, recall=ago <= recall_hours * 3600
        )
