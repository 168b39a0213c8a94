# /etc/fabricmon/agent.yaml, the same on every host.
fabric: default

mqtt:
  url: mqtts://broker.example.com:8883
  ca_file: ca.pem
  # This host's pair from make-certs.sh, under these names.
  cert_file: agent.pem
  key_file: agent.key

# `fabricmon check` drains this host only on the hub's verdict. Without `mqtt`, readings go here too.
hub:
  url: https://hub.example.com:9743 # the Compose stack has port 9443 for this
  ca_file: ca.pem
  # This host's own, from `fabricmon token create HOST --role ingest --host HOST`.
  token_file: token
