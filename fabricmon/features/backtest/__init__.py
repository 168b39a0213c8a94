"""A backtest says what fabricmon would have found in the past that a Prometheus server holds."""
