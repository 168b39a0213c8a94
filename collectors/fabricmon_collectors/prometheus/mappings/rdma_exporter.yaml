# yuuki/rdma_exporter, which keeps the names and units of sysfs.
port: "{device}/{port}"
names: {node_uname_info: nodename}
table: rdma
prefix: rdma_
respell: {_total$: "", vl15: VL15}
metrics:
  rdma_port_info:
    facts:
      state: state
      speed_bps: link_speed
      width: link_width
      link_layer: link_layer
      netdev: netdev
      pci_address: pci_addr
      is_virtual: is_vf
  rdma_roce_pfc_pause_frames_total: {to: "pfc_{direction}_frames", index: priority}
  rdma_roce_pfc_pause_duration_total: {to: "pfc_{direction}_seconds", index: priority, scale: 1.0e-6}
  rdma_netdev_global_pause_frames_total: "pause_{direction}_frames"
  rdma_netdev_global_pause_duration_total: {to: "pause_{direction}_seconds", scale: 1.0e-6}
  rdma_netdev_prio_discards_total: {to: rx_priority_discards, index: priority}
  rdma_netdev_rx_discards_phy_total: rx_discards
  rdma_phy_link_down_events_total: link_downs
  rdma_phy_rx_crc_errors_total: crc_errors
  rdma_phy_rx_pcs_symbol_err_total: symbol_errors
  rdma_phy_rx_corrected_bits_total: fec_bit_errors
  rdma_phy_rx_err_lane_total: {to: fec_lane_errors, index: lane, index_offset: 1}
