object_ids: [enterprises.40310]
description: Cumulus[ -]Linux
firmware: Cumulus[ -]Linux (?:version )?(\d\S*)
management_ports: ^eth\d
# Linux gives bridges, VLANs and VRFs the Ethernet ifType too.
virtual_ports: ^(?!(swp|eth)\d[^.]*$)
signals:
  link_downs: clDownCount
  pause_rx_frames: [clIntInPausePkt, dot3HCInPauseFrames]
  pause_tx_frames: [clIntOutPausePkt, dot3HCOutPauseFrames]
  pfc_rx_frames:
    oid_by_index:
      - clIntInPfc0Pkt
      - clIntInPfc1Pkt
      - clIntInPfc2Pkt
      - clIntInPfc3Pkt
      - clIntInPfc4Pkt
      - clIntInPfc5Pkt
      - clIntInPfc6Pkt
      - clIntInPfc7Pkt
  pfc_tx_frames:
    oid_by_index:
      - clIntOutPfc0Pkt
      - clIntOutPfc1Pkt
      - clIntOutPfc2Pkt
      - clIntOutPfc3Pkt
      - clIntOutPfc4Pkt
      - clIntOutPfc5Pkt
      - clIntOutPfc6Pkt
      - clIntOutPfc7Pkt
  tx_queue_discards: {oid: [clIntOutBuffDiscard, clIntOutWredDiscard], row: port.index}
  ecn_marked_tx_packets: {oid: clIntOutEcnMarked, row: port.index}
