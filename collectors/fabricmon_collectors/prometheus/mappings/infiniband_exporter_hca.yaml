# The adapters of treydock/infiniband_exporter, from its --collector.hca.
source: infiniband_exporter
link_layer: infiniband
guid: guid
port: "{port}"
names: {infiniband_hca_info: hca}
table: rdma
prefix: infiniband_hca_port_
respell:
  _total$: ""
  ^(receive|transmit)_: port_\1_
  _receive_: _rcv_
  _transmit_: _xmit_
  vl15: VL15
metrics:
  infiniband_hca_port_receive_data_bytes_total: rx_bytes
  infiniband_hca_port_transmit_data_bytes_total: tx_bytes
  infiniband_hca_rate_bytes_per_second: {to: speed_bps, scale: 8, port: "1"}
  infiniband_hca_uplink_info:
    facts: {peer_device: uplink, peer_port: uplink_port, peer_guid: uplink_guid, peer_kind: uplink_type}
