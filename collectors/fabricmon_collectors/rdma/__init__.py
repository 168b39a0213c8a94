"""The `rdma` collector reads RDMA ports from sysfs."""

from fabricmon_collectors.rdma.collector import RdmaCollector, RdmaSettings

__all__ = ["RdmaCollector", "RdmaSettings"]
