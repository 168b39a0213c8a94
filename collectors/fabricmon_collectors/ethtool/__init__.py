"""The `ethtool` collector reads network interfaces through netlink and the ethtool ioctl."""

from fabricmon_collectors.ethtool.collector import EthtoolCollector, EthtoolSettings

__all__ = ["EthtoolCollector", "EthtoolSettings"]
