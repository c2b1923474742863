"""The service's own OpenTelemetry spans: one for each batch, with counts and never content."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import trace

_tracer = trace.get_tracer("tracegrade")


def traced(name: str, **counts: int) -> AbstractContextManager[object]:
    """A span, unless every count is zero: idle turns are not worth one."""
    if not any(counts.values()):
        return nullcontext()
    attributes = {f"tracegrade.{key}": count for key, count in counts.items()}
    # An exception's text may quote a trace.
    return _tracer.start_as_current_span(
        name, attributes=attributes, record_exception=False, set_status_on_exception=False
    )


@contextmanager
def exporting_spans() -> Iterator[None]:
    """Export only to an endpoint that was asked for: the SDK's default one is our own port."""
    if not (
        os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    ):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "tracegrade")})
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()
