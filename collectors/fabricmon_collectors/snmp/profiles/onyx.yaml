object_ids: [enterprises.33049]
description: ^Onyx|MLNX-OS
model: ^[^,]+,([^,]+),
firmware: SWv(\S+)
signals:
  pfc_rx_frames: {oid: mellanoxQoSPFCRxPausePkts, row: port.index}
  pfc_tx_frames: {oid: mellanoxQoSPFCTxPausePkts, row: port.index}
  # The MIB says milliseconds. This is not confirmed on a real switch.
  pfc_rx_seconds: {oid: mellanoxQoSPFCRxPauseDuration, row: port.index, scale: 0.001}
  pfc_tx_seconds: {oid: mellanoxQoSPFCTxPauseDuration, row: port.index, scale: 0.001}
  tx_queue_discards:
    oid: [mellanoxQoSTCUnicastNoBufferDiscard, mellanoxQoSTCWREDDiscard]
    row: port.index
