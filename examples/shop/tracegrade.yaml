assembly: {quiet: 2s}  # the default of 10s suits real traffic
graders:
  no-apology: {type: contains, text: sorry, negate: true}
monitors:
  shop:
    where: {service: shop}
    graders: [no-apology]
    harvest: {dataset: regressions}
