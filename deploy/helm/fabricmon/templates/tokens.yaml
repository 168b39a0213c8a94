{{- if not .Values.existingTokenSecret }}
{{- $name := include "fabricmon.tokenSecret" . }}
{{- $before := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
data:
  {{- range list "admin" "prometheus" }}
  {{ . }}: {{ get $before . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
