object_ids: [enterprises.9.12.3.1.3]
description: Cisco NX-OS|Cisco Nexus Operating System
firmware: Version ([^\s,]+)
abbreviations: {Ethernet: Eth}
sensors: cisco
signals:
  pfc_rx_frames: {oid: cpfcIfPriorityIndications, row: port.index}
  pfc_tx_frames: {oid: cpfcIfPriorityRequests, row: port.index}
  pfc_rx_all_frames: [cpfcIfIndications, {oid: ieee8021PfcIndications, counter32: true}]
  pfc_tx_all_frames: [cpfcIfRequests, {oid: ieee8021PfcRequests, counter32: true}]
  pfc_rx_seconds: {oid: cpfcIfPriorityWaitRx, row: port.index, scale: 0.000001}
  pfc_tx_seconds: {oid: cpfcIfPriorityWaitTx, row: port.index, scale: 0.000001}
  pfc_watchdog_events: {oid: cpfcWatchdogIfQueueShutdowns, row: port.index}
  # Direction 2 is egress. Statistics 5 and 7 are dropped unicast and multicast packets.
  tx_queue_discards: {oid: csqIfQosGroupStatsValue, row: port.2.index.5|7}
