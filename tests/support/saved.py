"""Small saved outputs of each tool, and a way to look at what was read from them."""

from fabricmon.collect.saved_output import read_saved

IBSTAT = """\
CA 'mlx5_0'
\tCA type: MT4129
\tNumber of ports: 2
\tFirmware version: 28.40.1000
\tPort 1:
\t\tState: Active
\t\tPhysical state: LinkUp
\t\tRate: 400
\t\tBase lid: 12
\t\tPort GUID: 0x00000000000000a1
\t\tLink layer: InfiniBand
\tPort 2:
\t\tState: Down
\t\tPhysical state: Disabled
\t\tRate: 40
\t\tBase lid: 0
\t\tPort GUID: 0x0000000000000000
\t\tLink layer: Ethernet
"""

PERFQUERY = """\
# Port counters: Lid 5 port 3 (CapMask: 0x1300)
PortSelect:......................3
CounterSelect:...................0x0000
SymbolErrorCounter:..............65535
LinkDownedCounter:...............4
VL15Dropped:.....................1
PortXmitData:....................1000
PortRcvData:.....................4294967295
"""

IBLINKINFO = """\
Switch: 0x0000000000000010 MF0;leaf:MQM9700/U1:
           5    1[  ] ==( 2X        106.25 Gbps Active/  LinkUp)==>      12    1[  ] "gpu1 mlx5_0" (Could be 4X )
           5    2[  ] ==(                Down/ Polling)==>             [  ] "" ( )
           5    3[  ] ==(                Down/Disabled)==>             [  ] "" ( )
CA: gpu1 mlx5_0:
      0x00000000000000a1     12    1[  ] ==( 2X        106.25 Gbps Active/  LinkUp)==>       5    1[  ] "MF0;leaf:MQM9700/U1" (Could be 4X )
"""  # noqa: E501

IBQUERYERRORS = """\
Errors for 0x10 "MF0;leaf:MQM9700/U1"
   GUID 0x10 port ALL: [LinkDownedCounter == 255] [PortRcvErrors == 7]
   GUID 0x10 port 1: [LinkDownedCounter == 255]
   GUID 0x10 port 2: [PortRcvErrors == 7]

## Summary: 2 nodes checked, 1 bad nodes found
##          4 ports checked, 2 ports have errors beyond threshold
## Thresholds:
## Suppressed:
"""

ETHTOOL_S = """\
NIC statistics:
     rx_bytes: 10
     rx_bytes_phy: 9007199254740993
     tx_bytes_phy: 5000
     rx_crc_errors_phy: 3
     rx_prio3_pause: 696
     rx_prio3_pause_duration: 250000
"""

SNMPWALK = """\
.1.3.6.1.2.1.2.2.1.3.1 = INTEGER: 6
.1.3.6.1.2.1.2.2.1.7.1 = INTEGER: 1
.1.3.6.1.2.1.2.2.1.8.1 = INTEGER: 1
.1.3.6.1.2.1.31.1.1.1.1.1 = STRING: "swp1"
.1.3.6.1.2.1.31.1.1.1.6.1 = Counter64: 123
"""

MLNX_QOS = """\
DCBX mode: OS controlled
Priority trust state: dscp
dscp2prio mapping:
\tprio:3 dscp:26,
\tprio:6 dscp:48,09,
PFC configuration:
\tpriority    0   1   2   3   4   5   6   7
\tenabled     0   0   0   1   1   0   0   0
\tbuffer      0   0   0   1   1   0   0   0
"""

RDMA = "link mlx5_0/1 np_cnp_sent 4 out_of_sequence 2\nlink mlx5_1/1 np_cnp_sent 6\n"


def ports_of(parsed):
    return {(r.device, port.name): port for r in parsed.readings for port in r.ports}


def read_pasted(folder, text, name="paste.txt"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_saved(path)[1]
