# IF-MIB, EtherLike-MIB and IEEE8021-PFC-MIB. Every other profile starts from this one.
management_ports: (?i)^(mgmt|management|ma)\s?\d
lag_ports: (?i)^(port-?channel|bond)\s?\d
entity_ports:
  - ' for (?P<port>\S+)/(?P<lane>\d+)$'
  - ' for (?P<port>\S+)$'
  - '^(?P<port>\S+) .*?\b(?:Lane|Channel) (?P<lane>\d+)'
  - '^(?P<port>\S+) '
signals:
  # No 32-bit fallback for traffic: at 400 Gb/s a byte counter would wrap in 86 ms.
  rx_bytes: ifHCInOctets
  tx_bytes: ifHCOutOctets
  rx_packets: {oid: [ifHCInUcastPkts, ifHCInMulticastPkts, ifHCInBroadcastPkts]}
  tx_packets: {oid: [ifHCOutUcastPkts, ifHCOutMulticastPkts, ifHCOutBroadcastPkts]}
  rx_unicast_packets: ifHCInUcastPkts
  tx_unicast_packets: ifHCOutUcastPkts
  rx_multicast_packets: ifHCInMulticastPkts
  tx_multicast_packets: ifHCOutMulticastPkts
  rx_errors: {oid: ifInErrors, counter32: true}
  tx_errors: {oid: ifOutErrors, counter32: true}
  rx_discards: {oid: ifInDiscards, counter32: true}
  tx_discards: {oid: ifOutDiscards, counter32: true}
  crc_errors: [dot3HCStatsFCSErrors, {oid: dot3StatsFCSErrors, counter32: true}]
  symbol_errors: [dot3HCStatsSymbolErrors, {oid: dot3StatsSymbolErrors, counter32: true}]
  pause_rx_frames: [dot3HCInPauseFrames, {oid: dot3InPauseFrames, counter32: true}]
  pause_tx_frames: [dot3HCOutPauseFrames, {oid: dot3OutPauseFrames, counter32: true}]
  # In every PFC MIB, requests are frames sent and indications are frames received.
  pfc_rx_all_frames: {oid: ieee8021PfcIndications, counter32: true}
  pfc_tx_all_frames: {oid: ieee8021PfcRequests, counter32: true}
