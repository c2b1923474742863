"""OTLP export requests, in protobuf and JSON."""
