# The hub of the Compose stack. After an edit: docker compose restart hub
listen: 0.0.0.0:9743
collectors: {} # agents read the hosts; add snmp, gnmi or ufm here for the switches

api:
  anonymous: none # `fabricmon sign-in` prints a link, and `fabricmon token create` makes tokens
  metrics: open
  hosts: [fabricmon]

mqtt:
  url: mqtts://mosquitto:8883
  ca_file: /run/secrets/ca.pem
  cert_file: /run/secrets/fabricmon-hub.pem
  key_file: /run/secrets/fabricmon-hub.key

notify:
  external_url: http://localhost:9743
  grafana_url: http://localhost:3000
  # Without this, Prometheus's rules send the alerts instead.
  alertmanager: [{name: alertmanager, url: "http://alertmanager:9093"}]
