{{- if .Values.agent.enabled }}
{{- $name := print (include "fabricmon.name" .) "-agent" }}
{{- $agent := .Values.agent }}
# It has no rights in Kubernetes. Its tokens only tell the hub which node a pod is on.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "fabricmon.labels" . | nindent 4 }}
---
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
        checksum/tls: {{ get (include "fabricmon.tlsData" . | fromJson) "ca.crt" | sha256sum | quote }}
    spec:
      # The NICs are in the node's network namespace, and with it the container's own /sys shows them.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $agent.nodeSelector }}
      tolerations: {{ toJson $agent.tolerations }}
      {{- if $agent.lldp }}
      securityContext:
        supplementalGroups: [10002] # the image's group _lldpd, which owns the socket
      {{- end }}
      containers:
        - name: agent
          {{- include "fabricmon.image" . | nindent 10 }}
          args: [agent, --config, /etc/fabricmon/fabricmon.yaml, --host, $(NODE_NAME)]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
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
            {{- if or $agent.infinibandDevices $agent.mlxlink }}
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
            - {name: ca, mountPath: /run/fabricmon/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp} # for mstlink's lock files
        {{- if $agent.lldp }}
            - {name: run, mountPath: /run}
        # The node's own lldpd is of no use here: lldpctl works only with its own version of lldpd.
        - name: lldpd
          {{- include "fabricmon.image" . | nindent 10 }}
          command: [tini, --, lldpd, -d, -r]
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              # All but the first two are for handing its work to an unprivileged process.
              add: [NET_RAW, NET_ADMIN, CHOWN, FOWNER, KILL, SETGID, SETUID, SYS_CHROOT]
          volumeMounts:
            - {name: run, mountPath: /run}
        {{- end }}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 16Mi}}
        {{- if $agent.lldp }}
        - {name: run, emptyDir: {sizeLimit: 16Mi}}
        {{- end }}
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: spool, hostPath: {path: {{ quote $agent.spoolPath }}, type: DirectoryOrCreate}}
        - name: token
          projected:
            sources:
              - serviceAccountToken:
                  path: agent
                  audience: {{ include "fabricmon.hubHost" . }}
                  # Known tokens work for the rest of this time while the API server is away.
                  expirationSeconds: 86400
        - name: ca
          {{- with include "fabricmon.caConfigMap" . }}
          configMap:
            name: {{ quote . }}
          {{- else }}
          secret:
            secretName: {{ quote .Values.hub.tlsSecret }}
          {{- end }}
            items: [{key: ca.crt, path: ca.crt}]
{{- end }}
