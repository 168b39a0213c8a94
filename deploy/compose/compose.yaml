# The demo:  docker compose --profile demo up --build
# A hub:     ../make-certs.sh broker THIS_HOST && docker compose up --build -d
#
# Only the broker and the hosts' verdicts are served beyond loopback. To share the rest, put a proxy
# with TLS and a login before it.
name: fabricmon

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-fabricmon: &fabricmon
  <<: *confined
  image: fabricmon:0.2.0
  pull_policy: build
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  networks:
    default: {aliases: [fabricmon]}
  ports: ["127.0.0.1:9743:9743"]
  stop_grace_period: 60s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9743/readyz')"]
    start_period: 2m

services:
  hub:
    <<: *fabricmon
    profiles: [hub]
    volumes:
      - ./hub.yaml:/etc/fabricmon/fabricmon.yaml:ro
      - history:/var/lib/fabricmon
    secrets: [ca.pem, fabricmon-hub.pem, fabricmon-hub.key]

  demo:
    <<: *fabricmon
    profiles: [demo]
    command: [demo, --config, /etc/fabricmon/fabricmon.yaml]
    volumes:
      - ./demo.yaml:/etc/fabricmon/fabricmon.yaml:ro

  mosquitto:
    <<: *confined
    profiles: [hub]
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    ports: ["8883:8883"]
    ulimits: {nofile: 65536}
    volumes:
      - ../mosquitto:/mosquitto/config:ro
      - mosquitto:/mosquitto/data
    secrets: [ca.pem, fabricmon-broker.pem, fabricmon-broker.key]

  verdicts:
    <<: *confined
    profiles: [hub]
    image: nginx:1.28-alpine
    user: "101:101"
    ports: ["9443:9443"]
    ulimits: {nofile: 65536}
    volumes:
      - ../nginx/nginx.conf:/etc/nginx/nginx.conf:ro
    secrets: [fabricmon-broker.pem, fabricmon-broker.key]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/agents.yml:/etc/prometheus/agents.yml:ro
      - ../../dashboards/fabricmon_dashboards/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who reaches it may look. There is no admin, and so no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fabricmon-overview.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../dashboards/fabricmon_dashboards/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  ca.pem: {file: ../certs/ca.pem}
  fabricmon-hub.pem: {file: ../certs/fabricmon-hub.pem}
  fabricmon-hub.key: {file: ../certs/fabricmon-hub.key}
  fabricmon-broker.pem: {file: ../certs/fabricmon-broker.pem}
  fabricmon-broker.key: {file: ../certs/fabricmon-broker.key}

volumes:
  history:
  mosquitto:
  prometheus:
  alertmanager:
  grafana:
