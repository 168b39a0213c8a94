{{- $name := include "fabricmon.name" . }}
{{- $hub := .Values.hub }}
{{- if and (gt (int $hub.replicas) 1) (not $hub.databaseSecret) }}
{{- fail "hub.replicas above 1 needs hub.databaseSecret: hubs cannot share SQLite" }}
{{- end }}
{{- if and $hub.storage.emptyDir (not $hub.databaseSecret) }}
{{- fail "hub.storage.emptyDir needs hub.databaseSecret: SQLite's history would go with the pod" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-hub
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
data:
  fabricmon.yaml: | {{- include "fabricmon.hubConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
spec:
  # A standby is never ready, so requests reach the active hub.
  selector: {{- include "fabricmon.selector" . | nindent 4 }}
    app.kubernetes.io/component: hub
  ports:
    - {name: http, port: 9743, targetPort: http, appProtocol: https}
{{- /*
On PostgreSQL each hub has a Deployment and a claim of its own, for its outage file. A StatefulSet
would never finish an update, because it waits for the standby to get ready.
*/}}
{{- range $index := until (max 1 $hub.replicas | int) }}
{{- $number := add1 $index }}
{{- $deployment := empty $hub.databaseSecret | ternary (print $name "-hub") (print $name "-hub-" $number) }}
{{- $claim := empty $hub.databaseSecret | ternary $name $deployment }}
{{- with $ }}
{{- if not $hub.storage.emptyDir }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
  {{- if not $hub.databaseSecret }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $hub.storage.className }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ empty $hub.databaseSecret | ternary $hub.storage.size "1Gi" | quote }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $deployment }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
spec:
  replicas: {{ min 1 $hub.replicas }}
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "fabricmon.selector" . | nindent 6 }}
      app.kubernetes.io/component: hub
      {{- if $hub.databaseSecret }}
      fabricmon/hub: {{ quote $number }}
      {{- end }}
  template:
    metadata:
      labels: {{- include "fabricmon.labels" . | nindent 8 }}
        app.kubernetes.io/component: hub
        {{- if $hub.databaseSecret }}
        fabricmon/hub: {{ quote $number }}
        {{- end }}
      annotations:
        checksum/config: {{ include "fabricmon.hubConfig" . | sha256sum | quote }}
        checksum/tls: {{ get (include "fabricmon.tlsData" . | fromJson) "tls.crt" | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $name }}-hub
      automountServiceAccountToken: {{ or $hub.impact .Values.agent.enabled }}
      # Kubernetes would set FABRICMON_PORT and the like.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $hub.nodeSelector }}
      tolerations: {{ toJson $hub.tolerations }}
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "fabricmon.selector" . | nindent 20 }}
                    app.kubernetes.io/component: hub
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          {{- include "fabricmon.image" . | nindent 10 }}
          args: [run, --config, /etc/fabricmon/fabricmon.yaml]
          envFrom: {{ toJson $hub.envFrom }}
          resources: {{ toJson $hub.resources }}
          ports:
            - {name: http, containerPort: 9743}
          # An upgrade may migrate the history before the hub answers.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/fabricmon, readOnly: true}
            - {name: tokens, mountPath: /run/fabricmon/tokens, readOnly: true}
            - {name: data, mountPath: /var/lib/fabricmon}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /run/fabricmon/tls, readOnly: true}
            {{- if $hub.databaseSecret }}
            - {name: database, mountPath: /run/fabricmon/database, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-hub}}
        - {name: tokens, secret: {secretName: {{ include "fabricmon.tokenSecret" . | quote }}}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: {{ include "fabricmon.tlsSecret" . | quote }}}}
        {{- with $hub.databaseSecret }}
        - {name: database, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if $hub.storage.emptyDir }}
        - {name: data, emptyDir: {}}
        {{- else }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $claim }}}}
        {{- end }}
{{- end }}
{{- end }}
