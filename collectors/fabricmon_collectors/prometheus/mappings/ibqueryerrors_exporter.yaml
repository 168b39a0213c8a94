# guilbaults/infiniband-exporter, which runs ibqueryerrors. It lists only ports that are up.
link_layer: infiniband
guid: local_guid
device: local_name
port: "{local_port}"
table: ufm  # which has the counters' names from the InfiniBand specification
prefix: infiniband_
respell: {_total$: ""}
omits_zeros: true
metrics:
  infiniband_speed:
    to: lane_bps
    scale: 1.0e+9
    facts: {kind: component, peer_device: remote_name, peer_port: remote_port, peer_guid: remote_guid}
  infiniband_width: width
