# node_exporter's ethtool collector, with the state and speed from its netclass collector.
link_layer: ethernet
rank: -3  # as on an agent, the port's own counters beat those of RDMA
port: "{device}"
skip_ports: {device: "lo|(ib|veth|cali|lxc|cilium|docker|br-|virbr|cni|flannel|tun|tap|bond).*"}
names: {node_uname_info: nodename}
table: ethtool
prefix: node_ethtool_
respell:
  (?<![a-z])received(?![a-z]): rx
  (?<![a-z])transmitted(?![a-z]): tx
  (?<=^.x_bytes)_total$: ""
  (?<=^.x_dropped)_total$: ""
  _nic$: .nic
metrics:
  node_boot_time_seconds: boot_time
  node_network_up: state
  node_network_speed_bytes: {to: speed_bps, scale: 8}
  node_network_info: {facts: {admin_state: adminstate}}
  node_ethtool_info:
    facts: {driver: driver, driver_version: version, pci_address: bus_info}
