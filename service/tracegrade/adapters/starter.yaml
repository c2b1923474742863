# Check this file with `tracegrade check`. See what graders will read with `tracegrade inspect FILE`.

graders:
  # Code graders cost nothing, so they see all matching traffic.
  no-apology: {type: contains, text: sorry, negate: true}

  # has-order-id: {type: json_path, path: $.order.id}

  # A judge sees a sample. It needs ANTHROPIC_API_KEY, and its name in a monitor's `graders`.
  # helpful:
  #   type: judge
  #   rubric: The answer addresses what the user asked, and is correct.
  #   sees: [input, output]

monitors:
  all-traffic:
    # where: {service: support-bot}
    graders: [no-apology]
    sampling:
      rate: 0.05  # the share of traces that judges see
    segment_by: model
    topics: true  # learn what users ask about, and warn of new subjects
    # objective: 0.95  # alert when the pass rate is below this
    harvest: {dataset: regressions}  # failures become test cases

# judge: {provider: anthropic, model: claude-haiku-5-5, budget: {usd_per_day: 20}}

# Used once TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS is set. Without Kafka, send OTLP to port 4318.
# kafka: {topics: [otlp_spans], keyed: false}

# E-mail addresses, phone numbers, cards, IBANs and API keys are redacted by default. Add your own:
# redaction: {patterns: ['EMP-\d{6}']}

# retention: {ledger: 24h, samples: 30d}
