"""Status, explain, metrics and backtests."""
