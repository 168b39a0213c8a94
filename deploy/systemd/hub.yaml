# /etc/fabricmon/hub.yaml. As it stands it watches this host alone.
listen: 127.0.0.1:9743

# For a fleet, see docs/guides/roll-out.md. The hub serves HTTPS with the fabricmon-server pair,
# and logs in to the broker with the fabricmon-hub pair.
# listen: 0.0.0.0:9743
# api:
#   tls: {cert_file: fabricmon-server.pem, key_file: fabricmon-server.key}
#   anonymous: none
# mqtt:
#   url: mqtts://broker.example.com:8883
#   ca_file: ca.pem
#   cert_file: fabricmon-hub.pem
#   key_file: fabricmon-hub.key
# notify:
#   external_url: https://hub.example.com:9743
#   alertmanager: [{url: "http://alertmanager.example.com:9093"}]
