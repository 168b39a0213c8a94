# node_exporter's InfiniBand collector, which reads sysfs on RoCE hosts too.
port: "{device}/{port}"
names: {node_uname_info: nodename}
table: rdma
# The physical state is not read: mlx5 shows "disabled" after any loss of the link.
states: {1: down, 2: init, 3: init, 4: up, 5: up}
metrics:
  node_boot_time_seconds: boot_time
  node_boot_time: boot_time  # before 0.16
  node_infiniband_state_id: state
  node_infiniband_rate_bytes_per_second: {to: speed_bps, scale: 8}
  node_infiniband_info:
    port: "{device}/1"
    facts: {model: board_id, firmware: firmware_version}

  # The exporter has multiplied these by 4, and the table expects the device's 4-byte words.
  node_infiniband_port_data_received_bytes_total: &received {counter: port_rcv_data, scale: 0.25}
  node_infiniband_port_data_transmitted_bytes_total: &sent {counter: port_xmit_data, scale: 0.25}
  node_infiniband_port_data_received_bytes: *received  # before 0.16
  node_infiniband_port_data_transmitted_bytes: *sent
  node_infiniband_legacy_data_received_bytes_total: {counter: port_rcv_data_64, scale: 0.25}
  node_infiniband_legacy_data_transmitted_bytes_total: {counter: port_xmit_data_64, scale: 0.25}
  node_infiniband_legacy_packets_received_total: {counter: port_rcv_packets_64}
  node_infiniband_legacy_packets_transmitted_total: {counter: port_xmit_packets_64}
  node_infiniband_port_packets_received_total: {counter: port_rcv_packets}
  node_infiniband_port_packets_transmitted_total: {counter: port_xmit_packets}

  node_infiniband_link_downed_total: {counter: link_downed}
  node_infiniband_link_error_recovery_total: {counter: link_error_recovery}
  node_infiniband_symbol_error_total: {counter: symbol_error}
  node_infiniband_port_errors_received_total: {counter: port_rcv_errors}
  node_infiniband_port_discards_received_total: {counter: port_rcv_discards}
  node_infiniband_port_discards_transmitted_total: {counter: port_xmit_discards}
  node_infiniband_port_receive_remote_physical_errors_total: {counter: port_rcv_remote_physical_errors}
  node_infiniband_port_receive_switch_relay_errors_total: {counter: port_rcv_switch_relay_errors}
  node_infiniband_port_constraint_errors_received_total: {counter: port_rcv_constraint_errors}
  node_infiniband_port_constraint_errors_transmitted_total: {counter: port_xmit_constraint_errors}
  node_infiniband_local_link_integrity_errors_total: {counter: local_link_integrity_errors}
  node_infiniband_excessive_buffer_overrun_errors_total: {counter: excessive_buffer_overrun_errors}
  node_infiniband_vl15_dropped_total: {counter: VL15_dropped}
  node_infiniband_port_transmit_wait_total: {counter: port_xmit_wait}

  # From `hw_counters`, which version 1.5 does not read.
  node_infiniband_np_ecn_marked_roce_packets_received_total: {counter: np_ecn_marked_roce_packets}
  node_infiniband_np_cnp_packets_sent_total: {counter: np_cnp_sent}
  node_infiniband_rp_cnp_packets_handled_total: {counter: rp_cnp_handled}
  node_infiniband_rp_cnp_ignored_packets_received_total: {counter: rp_cnp_ignored}
  node_infiniband_out_of_sequence_packets_received_total: {counter: out_of_sequence}
  node_infiniband_packet_sequence_errors_total: {counter: packet_seq_err}
  node_infiniband_implied_nak_seq_errors_total: {counter: implied_nak_seq_err}
  node_infiniband_duplicate_requests_packets_total: {counter: duplicate_request}
  node_infiniband_local_ack_timeout_errors_total: {counter: local_ack_timeout_err}
  node_infiniband_roce_adp_retransmits_total: {counter: roce_adp_retrans}
  node_infiniband_rnr_nak_retry_packets_received_total: {counter: rnr_nak_retry_err}
  node_infiniband_out_of_buffer_drops_total: {counter: out_of_buffer}
  node_infiniband_req_cqes_errors_total: {counter: req_cqe_error}
  node_infiniband_resp_cqes_errors_total: {counter: resp_cqe_error}
