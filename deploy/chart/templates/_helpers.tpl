{{- define "muster.name" -}}
{{- contains "muster" .Release.Name | ternary .Release.Name (printf "%s-muster" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "muster.host" -}}
{{ include "muster.name" . }}-coordinator.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "muster.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "muster.metadata" -}}
metadata:
  name: {{ include "muster.name" (first .) }}-{{ last . }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
{{- end }}

{{- define "muster.sharedToken" -}}
{{ .Values.tokens.shared | default (printf "%s-token" (include "muster.name" .)) }}
{{- end }}

{{- define "muster.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Or each start would open the data folder to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- end }}

{{- define "muster.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A volume, from (list NAME SECRET), and its mount, from NAME. */}}
{{- define "muster.secretVolume" -}}
- name: {{ first . }}
  secret: {secretName: {{ last . | quote }}, defaultMode: 288}
{{- end }}

{{- define "muster.secretMount" -}}
- {name: {{ . }}, mountPath: /run/secrets/{{ . }}, readOnly: true}
{{- end }}

{{- define "muster.serverArgs" -}}
- --token-file=/run/secrets/muster-token/token
- --log-format=json
{{- if .Values.tls.secret }}
- --tls-ca=/run/secrets/muster-tls/ca.crt
- --tls-cert=/run/secrets/muster-tls/tls.crt
- --tls-key=/run/secrets/muster-tls/tls.key
{{- end }}
{{- if .Values.tls.mutual }}
- --tls-mutual
{{- end }}
{{- end }}

{{- define "muster.serverMounts" -}}
{{ include "muster.secretMount" "muster-token" }}
{{- if .Values.tls.secret }}
{{ include "muster.secretMount" "muster-tls" }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "muster.serverVolumes" -}}
{{- $values := (first .).Values }}
{{- $worker := eq (last .) "worker" }}
{{- $token := $worker | ternary $values.tokens.workers "" | default (include "muster.sharedToken" (first .)) }}
{{- include "muster.secretVolume" (list "muster-token" $token) }}
{{- with $worker | ternary $values.tls.workerSecret "" | default $values.tls.secret }}
{{ include "muster.secretVolume" (list "muster-tls" .) }}
{{- end }}
{{- end }}

{{/* Takes (list $ PORT). Kubernetes' gRPC probes speak no TLS. */}}
{{- define "muster.probes" -}}
{{- $where := printf "port: %d, scheme: %s" (last .) (empty (first .).Values.tls.secret | ternary "HTTP" "HTTPS") -}}
startupProbe:
  httpGet: {path: /healthz, {{ $where }}}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 600
livenessProbe:
  httpGet: {path: /healthz, {{ $where }}}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, {{ $where }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* The worker's container, of a DaemonSet or a sidecar. */}}
{{- define "muster.worker" -}}
name: muster-worker
{{ include "muster.image" . }}
command: [muster, worker]
args:
  - --coordinator={{ include "muster.host" . }}:7400
  - --socket=/run/muster/worker.sock
  - --name=$(WORKER_NAME)
  - --listen={{ eq .Values.worker.mode "sidecar" | ternary "127.0.0.1" .Values.wildcard }}:7401
  - --peer-listen={{ .Values.wildcard }}:7402
  - --http={{ .Values.wildcard }}:7481
  {{- include "muster.serverArgs" . | nindent 2 }}
  {{- range .Values.worker.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  {{- if eq .Values.worker.mode "sidecar" }}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: WORKER_NAME, value: $(POD_NAMESPACE)/$(POD_NAME)}
  {{- else }}
  - {name: WORKER_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  {{- end }}
ports:
  - {name: muster-grpc, containerPort: 7401}
  - {name: muster-peer, containerPort: 7402}
  - {name: muster-http, containerPort: 7481}
{{ include "muster.probes" (list . 7481) }}
resources: {{ toJson .Values.worker.resources }}
{{ include "muster.containerSecurity" . }}
volumeMounts:
  - {name: muster-socket, mountPath: /run/muster}
  {{- include "muster.serverMounts" . | nindent 2 }}
{{- end }}

{{/* The spec of an example's pod. Takes (list $ COMMAND). */}}
{{- define "muster.examplePod" -}}
{{- $command := last . }}
{{- with first . -}}
{{- $sidecar := eq .Values.worker.mode "sidecar" -}}
restartPolicy: Never
{{ include "muster.podSettings" . }}
{{- if $sidecar }}
initContainers:
  - restartPolicy: Always
    {{- include "muster.worker" . | nindent 4 }}
{{- else }}
nodeSelector: {{ toJson .Values.worker.nodeSelector }}
tolerations: {{ toJson .Values.worker.tolerations }}
{{- end }}
containers:
  - name: train
    image: {{ .Values.examples.image | quote }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    command: {{ toJson $command }}
    env:
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: WORLD_SIZE, value: "{{ .Values.examples.pods }}"}
      # PyTorch asks for a user's name, and the uid has none.
      - {name: USER, value: muster}
      - {name: MUSTER_JOB, value: {{ .Values.examples.job | quote }}}
      - {name: MUSTER_COORDINATOR, value: "{{ include "muster.host" . }}:7400"}
      - {name: MUSTER_WORKER, value: /run/muster/worker.sock}
      - name: MUSTER_TOKEN
        valueFrom:
          secretKeyRef: {name: {{ .Values.examples.token | default (include "muster.sharedToken" .) | quote }}, key: token}
      {{- if .Values.tls.secret }}
      - {name: MUSTER_TLS_CA, value: /run/secrets/client-tls/ca.crt}
      {{- end }}
      {{- if .Values.tls.mutual }}
      - {name: MUSTER_TLS_CERT, value: /run/secrets/client-tls/tls.crt}
      - {name: MUSTER_TLS_KEY, value: /run/secrets/client-tls/tls.key}
      {{- end }}
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {memory: 4Gi}
    {{- include "muster.containerSecurity" . | nindent 4 }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      - {name: muster-socket, mountPath: /run/muster, readOnly: true}
      {{- if .Values.tls.secret }}
      {{- include "muster.secretMount" "client-tls" | nindent 6 }}
      {{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- if $sidecar }}
  - {name: muster-socket, emptyDir: {}}
  {{- include "muster.serverVolumes" (list . "worker") | nindent 2 }}
  {{- else }}
  - {name: muster-socket, hostPath: {path: {{ .Values.worker.hostPath | quote }}, type: Directory}}
  {{- end }}
  {{- if .Values.tls.mutual }}
  {{- include "muster.secretVolume" (list "client-tls" (required "with tls.mutual, an example needs examples.tlsSecret" .Values.examples.tlsSecret)) | nindent 2 }}
  {{- else if .Values.tls.secret }}
  - name: client-tls
    secret: {secretName: {{ .Values.tls.secret | quote }}, items: [{key: ca.crt, path: ca.crt}]}
  {{- end }}
{{- end }}
{{- end }}
