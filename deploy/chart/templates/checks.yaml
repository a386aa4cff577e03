{{- /* Values that need each other. A schema could refuse them too, but not say why. */ -}}
{{- if and (or .Values.tls.mutual .Values.tls.workerSecret) (not .Values.tls.secret) }}
{{- fail "tls.mutual and tls.workerSecret need tls.secret" }}
{{- end }}
{{- if and .Values.etcd.secret (not .Values.etcd.endpoints) }}
{{- fail "etcd.secret needs etcd.endpoints" }}
{{- end }}
{{- range .Values.etcd.endpoints }}
{{- if and (hasPrefix "https://" .) (not $.Values.etcd.secret) }}
{{- fail "etcd.endpoints with https:// need etcd.secret" }}
{{- end }}
{{- end }}
