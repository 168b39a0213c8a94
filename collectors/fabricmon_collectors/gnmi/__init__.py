"""The `gnmi` collector subscribes to Ethernet switches. Only `client` needs the `gnmi` extra."""

from fabricmon_collectors.gnmi.collector import GnmiCollector
from fabricmon_collectors.gnmi.settings import GnmiSettings

__all__ = ["GnmiCollector", "GnmiSettings"]
