"""A shop's support bot. Each argument is one customer's question."""

import sys
from pathlib import Path

from anthropic import Anthropic
from openinference.instrumentation.anthropic import AnthropicInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def answer(question):
    reply = Anthropic().messages.create(
        model="claude-haiku-5-5",
        max_tokens=1000,
        system=Path(__file__).with_name("prompt.txt").read_text(),
        messages=[{"role": "user", "content": question}],
    )
    return "".join(block.text for block in reply.content if block.type == "text")


def main():
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    AnthropicInstrumentor().instrument(tracer_provider=provider)
    for question in sys.argv[1:]:
        with provider.get_tracer("shop").start_as_current_span("request") as span:
            print(f"{span.get_span_context().trace_id:032x} {answer(question)}")
    provider.shutdown()


if __name__ == "__main__":
    main()
