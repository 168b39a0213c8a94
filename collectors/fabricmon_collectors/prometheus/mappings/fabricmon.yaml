# fabricmon's own /metrics. Only a backtest and `inspect` read it.
rank: -5  # the exporter that a hub has read is closer to the hardware
fabric: fabric
device: device
port: "{port}"
table: signals
prefix: ""
metrics:
  fabricmon_port_up: state
  fabricmon_port_speed_bytes_per_second: {to: speed_bps, scale: 8}
  fabricmon_port_width_lanes: width
  fabricmon_port_last_reading_timestamp_seconds: sample_time
  fabricmon_port_saturated: {facts: {saturated: signal}}
  fabricmon_port_info:
    facts:
      kind: device_kind
      link_layer: link_layer
      rail: rail
      peer_device: peer_device
      peer_port: peer_port
      role: role
      description: description
      netdev: netdev
      fec: fec
      model: model
      firmware: firmware
      medium: medium
      module_vendor: module_vendor
      module_part: module_part
      module_serial: module_serial
