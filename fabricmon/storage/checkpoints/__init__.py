"""The state that a hub needs to carry on after a restart: devices, counters and gauges."""
