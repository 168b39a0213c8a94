# The switches of treydock/infiniband_exporter. It gives no port state.
kind: switch
link_layer: infiniband
guid: guid
port: "{port}"
names: {infiniband_switch_info: switch}
table: rdma
prefix: infiniband_switch_port_
respell:
  _total$: ""
  ^(receive|transmit)_: port_\1_
  _receive_: _rcv_
  _transmit_: _xmit_
  vl15: VL15
metrics:
  infiniband_switch_port_receive_data_bytes_total: rx_bytes
  infiniband_switch_port_transmit_data_bytes_total: tx_bytes
  infiniband_switch_port_rate_bytes_per_second: {to: speed_bps, scale: 8}
  infiniband_switch_uplink_info:
    facts: {peer_device: uplink, peer_port: uplink_port, peer_guid: uplink_guid, peer_kind: uplink_type}
