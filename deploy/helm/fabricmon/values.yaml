# There is no published image. Build deploy/Dockerfile, and push it to your own registry.
image:
  repository: localhost/fabricmon
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with the keys `admin` and `prometheus`: tokens of at least 16 characters.
# Without one the chart makes them, which needs a real install: `helm template` makes new ones each
# time.
existingTokenSecret: ""

hub:
  # Two run as active and standby, which needs `databaseSecret`.
  replicas: 1
  # A Secret whose key `url` holds postgresql://USER:PASSWORD@HOST/NAME. Without it, SQLite.
  databaseSecret: ""
  # A Secret with tls.crt, tls.key and ca.crt, for the name NAME.NAMESPACE.svc of the hub's Service.
  # Without one the chart makes a certificate for ten years, and keeps it. That needs a real install:
  # `helm template` makes a new one each time.
  tlsSecret: ""
  # A ConfigMap whose key ca.crt holds the authority of `tlsSecret`. Without one, each install or
  # upgrade copies it from that Secret, which `helm template` cannot do.
  caConfigMap: ""
  storage:
    className: ""
    # Of SQLite's claim, which outlives the release. On PostgreSQL each hub claims 1Gi, for the
    # alerts that it sends while the database is down.
    size: 20Gi
    # For PostgreSQL in a cluster that has no volumes. Those alerts are then lost with the pod.
    emptyDir: false
  # Let the hub list pods and ResourceClaims, to tell which jobs an alert touches, and nodes,
  # to tell which are cordoned.
  impact: false
  # Any keys of fabricmon's config. Tokens here are added to the chart's.
  config:
    collectors: {}
    notify:
      # Where links in alerts and dashboards lead. This address works through `kubectl port-forward`.
      # If you put an Ingress before the hub, give its address here.
      external_url: https://localhost:9743
  # For secrets that `config` gives as {env: NAME}.
  envFrom: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

# Each agent proves which node it is on by its pod's token, which takes Kubernetes 1.30 or later.
agent:
  enabled: true
  config:
    fabric: default
  # Gives /dev/infiniband, for 64-bit InfiniBand counters. Kubernetes allows that only to a
  # privileged container.
  infinibandDevices: false
  # CAP_NET_ADMIN, for `ethtool -m`, which reads the modules of Ethernet ports.
  optics: true
  # Lets mstlink read NVIDIA adapters: the modules of InfiniBand ports, and every port's error
  # ratios. It writes to the adapter's PCI configuration space, so the container is privileged.
  mlxlink: false
  # Runs lldpd beside the agent, to learn each Ethernet link's switch port. It only listens, so the
  # node may run its own lldpd too. It needs CAP_NET_RAW on the node's network.
  lldp: false
  # On the node's loopback, for the probes.
  port: 9744
  spoolPath: /var/lib/fabricmon-agent
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  # A node that is tainted for a fault is the one to watch.
  tolerations: [{operator: Exists}]

# These two need the Prometheus operator. `labels` are what its selectors look for.
serviceMonitor:
  enabled: true
  labels: {}
  interval: 30s
  timeout: 25s
rules:
  enabled: true
  labels: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}
