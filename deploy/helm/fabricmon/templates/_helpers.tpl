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

{{- define "fabricmon.tlsSecret" -}}
{{- .Values.hub.tlsSecret | default (print (include "fabricmon.name" .) "-tls") -}}
{{- end -}}

{{- /*
The TLS Secret's data, as JSON: what the cluster holds, or else a new certificate. It is noted in
.Values, so that every template gets the same one. The authority's key is not kept.
*/ -}}
{{- define "fabricmon.tlsData" -}}
{{- if not (hasKey .Values "tlsData") -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "fabricmon.tlsSecret" .)).data | default dict -}}
{{- if not (or $data .Values.hub.tlsSecret) -}}
{{- $host := include "fabricmon.hubHost" . -}}
{{- $names := list $host (print $host ".cluster.local") (trimSuffix ".svc" $host) (include "fabricmon.name" .) "localhost" -}}
{{- $authority := genCA "fabricmon authority" 3650 -}}
{{- $pair := genSignedCert "fabricmon hub" (list "127.0.0.1") $names 3650 $authority -}}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) -}}
{{- end -}}
{{- $_ := set .Values "tlsData" $data -}}
{{- end -}}
{{- toJson .Values.tlsData -}}
{{- end -}}

{{- /* Empty if the authority is only in a Secret that Helm cannot read. */ -}}
{{- define "fabricmon.caConfigMap" -}}
{{- $hub := .Values.hub -}}
{{- if $hub.caConfigMap -}}
{{- $hub.caConfigMap -}}
{{- else if or (not $hub.tlsSecret) (get (include "fabricmon.tlsData" . | fromJson) "ca.crt") -}}
{{- include "fabricmon.name" . }}-ca
{{- end -}}
{{- end -}}

{{- define "fabricmon.hubConfig" -}}
{{- $config := deepCopy .Values.hub.config -}}
{{- $tokens := dig "api" "tokens" list $config -}}
{{- range $name, $role := dict "admin" "admin" "prometheus" "viewer" -}}
{{- $tokens = append $tokens (dict "name" $name "role" $role "token" (dict "file" (print "/run/fabricmon/tokens/" $name))) -}}
{{- end -}}
{{- $ours := dict "listen" "0.0.0.0:9743" "data_dir" "/var/lib/fabricmon" "api" (dict "tokens" $tokens) -}}
{{- $_ := set $ours.api "tls" (dict "cert_file" "/run/fabricmon/tls/tls.crt" "key_file" "/run/fabricmon/tls/tls.key") -}}
{{- $account := "/var/run/secrets/kubernetes.io/serviceaccount" -}}
{{- $api := dict "url" "https://kubernetes.default.svc" "token_file" (print $account "/token") "ca_file" (print $account "/ca.crt") -}}
{{- if .Values.agent.enabled -}}
{{- $agents := printf "%s/%s-agent" .Release.Namespace (include "fabricmon.name" .) -}}
{{- $_ := set $ours.api "kubernetes" (merge (dict "service_account" $agents "audience" (include "fabricmon.hubHost" .)) $api) -}}
{{- end -}}
{{- if .Values.hub.databaseSecret -}}
{{- $_ := set $ours "history" (dict "url" (dict "file" "/run/fabricmon/database/url")) -}}
{{- end -}}
{{- if .Values.hub.impact -}}
{{- $_ := set $ours "impact" (dict "kubernetes" $api) -}}
{{- end -}}
{{- mergeOverwrite $config $ours | toYaml -}}
{{- end -}}

{{- define "fabricmon.agentConfig" -}}
{{- $url := printf "https://%s:9743" (include "fabricmon.hubHost" .) -}}
{{- $hub := dict "url" $url "token_file" "/run/fabricmon/tokens/agent" "ca_file" "/run/fabricmon/tls/ca.crt" -}}
{{- $own := dict "listen" (printf "127.0.0.1:%d" (int .Values.agent.port)) -}}
{{- $ours := dict "hub" $hub "agent" $own "data_dir" "/var/lib/fabricmon" -}}
{{- mergeOverwrite (deepCopy .Values.agent.config) $ours | toYaml -}}
{{- end -}}
