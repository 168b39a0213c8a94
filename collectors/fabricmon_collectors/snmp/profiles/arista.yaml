object_ids: [enterprises.30065]
description: Arista Networks EOS
model: running on an Arista Networks (\S+)
firmware: EOS version (\S+)
abbreviations: {Ethernet: Et}
sensors: arista
signals:
  link_downs: {oid: aristaIfOperStatusChanges, transitions: true}
  pfc_rx_frames: {oid: aristaPfcPriorityIndications, row: port.index}
  pfc_tx_frames: {oid: aristaPfcPriorityRequests, row: port.index}
  # `*` sums the unicast and multicast queues that have the same number.
  pfc_watchdog_events: {oid: aristaPfcWatchdogTxQueueStuckCount, row: port.*.index}
  tx_queue_discards: {oid: aristaEgressQueuePktsDropped, row: port.index.*}
  ecn_marked_tx_packets:
    oid: aristaEcnQueuePktsMarked
    row: port.index
    only_if: aristaEcnQueueCounterEnabled  # a counter that is off reads 0
