#!/bin/sh
# npm install @anthropic-ai/claude-code. The argument is its executable.
export ANTHROPIC_BASE_URL="$LOOPBACK_URL" ANTHROPIC_API_KEY=dummy
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_TELEMETRY=1 DISABLE_AUTOUPDATER=1 DISABLE_ERROR_REPORTING=1
export CLAUDE_CODE_ENABLE_TELEMETRY=1 CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1
export OTEL_TRACES_EXPORTER=otlp OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
export OTEL_LOG_USER_PROMPTS=1 OTEL_LOG_TOOL_DETAILS=1 OTEL_LOG_TOOL_CONTENT=1
export ENABLE_BETA_TRACING_DETAILED=1 BETA_TRACING_ENDPOINT="$LOOPBACK_URL"
exec "$1" --bare --model ferry-large --tools Read --system-prompt "You are a ferry assistant." \
  -p "Check the weather in Port Vessary and book two seats to Orlune."
