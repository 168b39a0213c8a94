"""Holds the code that the `rdma`, `ethtool` and `optics` collectors share."""
