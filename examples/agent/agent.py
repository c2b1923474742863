"""A pydantic-ai support agent, with a bug. Each argument is one customer's question."""

import sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.trace import set_tracer_provider
from pydantic_ai import Agent

ORDERS = {"1042": "shipped", "1043": "being packed"}

agent = Agent("openai-chat:support-model", instructions="Look the order up, and say where it is.")


@agent.tool_plain
def order_status(number: str) -> str:
    """The state of an order."""
    return ORDERS.get(number, "not found")


def answer(request):
    """Takes what tracegrade sends a target."""
    return agent.run_sync(request["input"]).output


def main():
    provider = TracerProvider(resource=Resource({"service.name": "support"}))
    provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
    set_tracer_provider(provider)
    Agent.instrument_all()
    for question in sys.argv[1:]:
        print(answer({"input": question}))
    provider.shutdown()


if __name__ == "__main__":
    main()
