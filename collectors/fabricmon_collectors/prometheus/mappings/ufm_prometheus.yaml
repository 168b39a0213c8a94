# The Prometheus endpoint of NVIDIA UFM Telemetry. Its metrics have the names of its CSV columns.
link_layer: infiniband
guid: [node_guid, Node_GUID]
device: [node_description, node_desc]
port: ["{port_num}", "{Port_Number}"]
table: ufm
prefix: ""
states: {1: down, 2: init, 3: init, 4: up, 5: up}
