# gnmic's Prometheus output of OpenConfig. A metric's name ends with its path.
kind: switch
link_layer: ethernet
device: [source, target]
port: "{interface_name}"
table: gnmi
prefix: ""
states: {0: down, 1: up, 2: down}  # where a processor has made numbers of the words
