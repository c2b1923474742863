graders:
  no-apology: {type: contains, text: sorry, negate: true}
  names-the-order: {type: regex, pattern: 'A-\d{5}'}
  latency: {type: measure, of: duration_ms}
  helpful:
    type: judge
    rubric: The answer gives the customer what they asked for, using the tool's result.
    sees: [input, output, tool_calls]

monitors:
  support:
    where: {service: support-bot}
    graders: [no-apology, names-the-order, latency]
    sampling: {rate: 0.02}
    segment_by: model
    topics: true
    harvest: {dataset: support-regressions}

gate: {min_pass_rate: 0.95}
