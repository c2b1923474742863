graders:
  finds-the-order: {type: regex, pattern: '^Your order is '}
monitors:
  support:
    graders: [finds-the-order]
    harvest: {dataset: regressions}
