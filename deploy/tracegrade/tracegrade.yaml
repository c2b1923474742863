# For the sample traffic in docker-compose.yml. Edit it while the stack runs: tracegrade reloads it.
kafka: {topics: [otlp_spans], logs_topics: [otlp_logs]}

graders:
  no-apology: {type: contains, text: sorry, negate: true}

monitors:
  support:
    where: {service: support-bot}
    graders: [no-apology]
    segment_by: model
    objective: 0.9
    window: 15m
    labels: {team: support}
    harvest: {dataset: support-regressions}
