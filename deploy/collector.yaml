# OpenTelemetry Collector: OTLP in, Kafka out. Both topics must exist and allow max.message.bytes=16777216.
# Read them with `kafka: {topics: [otlp_spans], logs_topics: [otlp_logs]}`. If none of your instrumentation
# sends prompts as log records, remove the logs pipeline and use `kafka.keyed: true`, which costs less.
receivers:
  otlp:
    protocols:
      # As much as tracegrade itself accepts. By default gRPC takes 4 MiB, which one screenshot can exceed.
      grpc: {endpoint: 0.0.0.0:4317, max_recv_msg_size_mib: 32}
      http: {endpoint: 0.0.0.0:4318, max_request_body_size: 33554432}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 400}
  batch: {timeout: 1s}

exporters:
  kafka:
    brokers: [kafka:9092]
    traces: {topic: otlp_spans, encoding: otlp_proto}
    logs: {topic: otlp_logs, encoding: otlp_proto}
    # One message for each trace. A whole batch in one message could be too large, and be dropped.
    partition_traces_by_id: true
    partition_logs_by_trace_id: true
    retry_on_failure: {max_elapsed_time: 0}  # by default, data is dropped after five minutes without Kafka
    producer:
      compression: zstd
      required_acks: -1
      max_message_bytes: 16000000  # prompts outgrow the default of 1 MB

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [kafka]
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [kafka]
