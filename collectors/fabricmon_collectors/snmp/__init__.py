"""The `snmp` collector polls Ethernet switches and receives their link traps."""

from fabricmon_collectors.snmp.collector import SnmpCollector

__all__ = ["SnmpCollector"]
