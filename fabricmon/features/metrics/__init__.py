"""The state of the fabrics as Prometheus text."""
