"""The `ufm` collector reads InfiniBand ports from the CSV endpoint of NVIDIA UFM Telemetry."""

from fabricmon_collectors.ufm.collector import UfmCollector

__all__ = ["UfmCollector"]
