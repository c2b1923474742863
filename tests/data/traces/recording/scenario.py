"""What the Python applications share: the scenario's texts, its two tools and an exporter."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

TEXT = SimpleNamespace(**json.loads(Path(__file__).with_name("scenario.json").read_text()))
URL = os.environ["LOOPBACK_URL"]
MODEL, CHECKER = "ferry-large", "ferry-guard"


def get_weather(city: str) -> str:
    """Gives the weather.

    Args:
        city: The city.
    """
    return TEXT.weather


def book_ferry(route: str, seats: int) -> str:
    """Books seats.

    Args:
        route: The route.
        seats: How many.
    """
    raise RuntimeError(TEXT.failure)


def start_tracing(*processors):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    for processor in (*processors, BatchSpanProcessor(OTLPSpanExporter(f"{URL}/v1/traces"))):
        provider.add_span_processor(processor)
    trace.set_tracer_provider(provider)
    return provider


def request_span():
    """The application's own span. It records no content, as a web framework's does not."""
    from opentelemetry import trace

    return trace.get_tracer("ferry").start_as_current_span("POST /chat")
