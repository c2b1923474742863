"""Endless sample traffic over OTLP/HTTP, sent as an instrumented application would send it."""

import json
import random
import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tracegrade.demo.bot import SERVICE, conversation

_SECONDS_BETWEEN_TRACES = 0.2
_GOOD_MINUTES, _BAD_MINUTES = 20, 10


def send_forever(url: str, token: str | None) -> None:
    endpoint = url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    exporter = OTLPSpanExporter(endpoint, headers={"Authorization": f"Bearer {token}"} if token else None)
    provider = TracerProvider(resource=Resource.create({"service.name": SERVICE}))
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
    tracer, chance, started = provider.get_tracer(SERVICE), random.Random(), time.time()
    print(
        f"Sending to {endpoint}: {_GOOD_MINUTES} good minutes, {_BAD_MINUTES} bad ones, and again.",
        flush=True,
    )
    while True:
        minute = (time.time() - started) / 60 % (_GOOD_MINUTES + _BAD_MINUTES)
        record = conversation(chance, time.time(), canary=minute >= _GOOD_MINUTES)
        [call] = record["tool_calls"]
        agent = {
            "openinference.span.kind": "AGENT",
            "user.id": record["user_id"],
            "version": record["attributes"]["version"],
            "input.value": record["input"],
            "output.value": record["output"],
        }
        tool = {
            "openinference.span.kind": "TOOL",
            "tool.name": call["name"],
            "input.value": json.dumps(call["arguments"]),
            "output.value": call["result"],
        }
        model = {
            "openinference.span.kind": "LLM",
            "llm.model_name": record["model"],
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": record["input"],
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": record["output"],
        }
        with tracer.start_as_current_span("support", attributes=agent):
            tracer.start_span(call["name"], attributes=tool).end()
            tracer.start_span("answer", attributes=model).end()
        time.sleep(_SECONDS_BETWEEN_TRACES)
