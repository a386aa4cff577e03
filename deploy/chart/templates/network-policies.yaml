{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "muster.metadata" (list . "coordinator") }}
spec:
  podSelector:
    matchLabels: {{- include "muster.labels" (list . "coordinator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7400}, {port: 7480}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: muster
              app.kubernetes.io/instance: {{ .Release.Name | quote }}
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
{{- if eq .Values.worker.mode "daemonset" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "muster.metadata" (list . "worker") }}
spec:
  podSelector:
    matchLabels: {{- include "muster.labels" (list . "worker") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7402}]
      from:
        - podSelector:
            matchLabels: {{- include "muster.labels" (list . "worker") | nindent 14 }}
    {{- with .Values.networkPolicy.from }}
    - ports: [{port: 7401}, {port: 7481}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
