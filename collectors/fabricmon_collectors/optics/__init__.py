"""The `optics` collector reads a host's transceivers: light, temperature, limits and FEC."""

from fabricmon_collectors.optics.collector import OpticsCollector

__all__ = ["OpticsCollector"]
