{{- $name := include "fabricmon.name" . }}
{{- if .Values.serviceMonitor.enabled }}
# Only the hubs are scraped. They have the agents' ports, and know which agents are silent.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (include "fabricmon.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "fabricmon.selector" . | nindent 6 }}
  endpoints:
    - port: http
      scheme: https
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.timeout }}
      authorization:
        credentials: {name: {{ include "fabricmon.tokenSecret" . | quote }}, key: prometheus}
      tlsConfig:
        serverName: {{ include "fabricmon.hubHost" . }}
        ca:
          {{- with .Values.hub.caConfigMap }}
          configMap: {name: {{ quote . }}, key: ca.crt}
          {{- else }}
          secret: {name: {{ include "fabricmon.tlsSecret" . | quote }}, key: ca.crt}
          {{- end }}
{{- end }}
{{- if .Values.rules.enabled }}
{{- range $path, $_ := .Files.Glob "files/rules/*.yaml" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-{{ base $path | trimPrefix "fabricmon-" | trimSuffix ".yaml" }}
  labels: {{ merge (include "fabricmon.labels" $ | fromYaml) $.Values.rules.labels | toJson }}
spec: {{- $.Files.Get $path | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard-{{ base $path | trimPrefix "fabricmon-" | trimSuffix ".json" }}
  labels: {{ merge (include "fabricmon.labels" $ | fromYaml) $.Values.dashboards.labels | toJson }}
data:
  {{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | quote }}
{{- end }}
{{- end }}
