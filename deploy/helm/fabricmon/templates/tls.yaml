{{- $name := include "fabricmon.tlsSecret" . }}
{{- $data := include "fabricmon.tlsData" . | fromJson }}
{{- if not .Values.hub.tlsSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
{{- if and (not .Values.hub.caConfigMap) (get $data "ca.crt") }}
---
# A node may read the whole of any Secret that its pods mount, so agents get the authority from here.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fabricmon.caConfigMap" . }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | quote }}
{{- end }}
