"""Step 2 of a reading: turn raw counters into increases, and keep rates and gauges."""
