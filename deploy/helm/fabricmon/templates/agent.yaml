{{- if .Values.agent.enabled }}
{{- $name := print (include "fabricmon.name" .) "-agent" }}
{{- $agent := .Values.agent }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
data:
  fabricmon.yaml: | {{- include "fabricmon.agentConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {{- include "fabricmon.selector" . | nindent 6 }}
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels: {{- include "fabricmon.labels" . | nindent 8 }}
        app.kubernetes.io/component: agent
      annotations:
        checksum/config: {{ include "fabricmon.agentConfig" . | sha256sum | quote }}
    spec:
      # The NICs are in the node's network namespace, and with it the container's own /sys shows
      # them. This also gives the agent the node's name.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $agent.nodeSelector }}
      tolerations: {{ toJson $agent.tolerations }}
      containers:
        - name: agent
          {{- include "fabricmon.image" . | nindent 10 }}
          args: [agent, --config, /etc/fabricmon/fabricmon.yaml]
          resources: {{ toJson $agent.resources }}
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: {{ $agent.port }}}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: {{ $agent.port }}}
            timeoutSeconds: 10
          securityContext:
            # Kubernetes gives capabilities to root alone, and makes the spool's folder as root.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $agent.infinibandDevices }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: {{ $agent.optics | ternary "[NET_ADMIN]" "[]" }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/fabricmon, readOnly: true}
            - {name: token, mountPath: /run/fabricmon/tokens, readOnly: true}
            - {name: spool, mountPath: /var/lib/fabricmon}
            {{- if .Values.hub.tlsSecret }}
            - {name: ca, mountPath: /run/fabricmon/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: spool, hostPath: {path: {{ quote $agent.spoolPath }}, type: DirectoryOrCreate}}
        # Of each Secret, only the key that an agent needs.
        - name: token
          secret:
            secretName: {{ include "fabricmon.tokenSecret" . | quote }}
            items: [{key: agent, path: agent}]
        {{- with .Values.hub.tlsSecret }}
        - name: ca
          secret:
            secretName: {{ quote . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
{{- end }}
