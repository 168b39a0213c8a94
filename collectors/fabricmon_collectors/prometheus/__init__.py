"""The `prometheus` collector reads other exporters' series from a Prometheus server."""
