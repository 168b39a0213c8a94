{{- define "fabricmon.name" -}}
{{- $name := contains "fabricmon" .Release.Name | ternary .Release.Name (print .Release.Name "-fabricmon") -}}
{{- $name | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "fabricmon.selector" -}}
app.kubernetes.io/name: fabricmon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "fabricmon.labels" -}}
{{ include "fabricmon.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "fabricmon.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{- define "fabricmon.tokenSecret" -}}
{{- .Values.existingTokenSecret | default (print (include "fabricmon.name" .) "-tokens") -}}
{{- end -}}

{{- define "fabricmon.hubHost" -}}
{{- include "fabricmon.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "fabricmon.scheme" -}}
{{- if .Values.hub.tlsSecret }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "fabricmon.hubConfig" -}}
{{- $config := deepCopy .Values.hub.config -}}
{{- $tokens := dig "api" "tokens" list $config -}}
{{- range $name, $role := dict "admin" "admin" "prometheus" "viewer" "agent" "ingest" -}}
{{- $tokens = append $tokens (dict "name" $name "role" $role "token" (dict "file" (print "/run/fabricmon/tokens/" $name))) -}}
{{- end -}}
{{- $ours := dict "listen" "0.0.0.0:9743" "data_dir" "/var/lib/fabricmon" "api" (dict "tokens" $tokens) -}}
{{- if .Values.hub.tlsSecret -}}
{{- $_ := set $ours.api "tls" (dict "cert_file" "/run/fabricmon/tls/tls.crt" "key_file" "/run/fabricmon/tls/tls.key") -}}
{{- end -}}
{{- if .Values.hub.databaseSecret -}}
{{- $_ := set $ours "history" (dict "url" (dict "file" "/run/fabricmon/database/url")) -}}
{{- end -}}
{{- if .Values.hub.impact -}}
{{- $account := "/var/run/secrets/kubernetes.io/serviceaccount" -}}
{{- $api := dict "url" "https://kubernetes.default.svc" "token_file" (print $account "/token") "ca_file" (print $account "/ca.crt") -}}
{{- $_ := set $ours "impact" (dict "kubernetes" $api) -}}
{{- end -}}
{{- mergeOverwrite $config $ours | toYaml -}}
{{- end -}}

{{- define "fabricmon.agentConfig" -}}
{{- $url := printf "%s://%s:9743" (include "fabricmon.scheme" .) (include "fabricmon.hubHost" .) -}}
{{- $hub := dict "url" $url "token" (dict "file" "/run/fabricmon/tokens/agent") -}}
{{- if .Values.hub.tlsSecret -}}
{{- $_ := set $hub "ca_file" "/run/fabricmon/tls/ca.crt" -}}
{{- end -}}
{{- $own := dict "listen" (printf "127.0.0.1:%d" (int .Values.agent.port)) -}}
{{- $ours := dict "hub" $hub "agent" $own "data_dir" "/var/lib/fabricmon" -}}
{{- mergeOverwrite (deepCopy .Values.agent.config) $ours | toYaml -}}
{{- end -}}
