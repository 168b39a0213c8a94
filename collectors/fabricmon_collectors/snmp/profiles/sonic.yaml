# SONiC serves Cisco's MIBs under net-snmp's sysObjectID. Its cpfcIfRequests and
# cpfcIfIndications hold priority 3 only, so they are not used.
description: SONiC
model: 'HwSku: (\S+)'
firmware: 'Version: (?:SONiC\.)?(\S+)'
management_ports: ^eth\d
signals:
  pfc_rx_frames: {oid: cpfcIfPriorityIndications, row: port.index}
  pfc_tx_frames: {oid: cpfcIfPriorityRequests, row: port.index}
  # Cisco's QoS group number is the queue number plus 1.
  tx_queue_discards: {oid: csqIfQosGroupStatsValue, row: port.2.index.5|7, index_offset: -1}
