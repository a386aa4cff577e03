{{- if .Values.examples.ddp }}
# Each pod is one rank, and takes its number from JOB_COMPLETION_INDEX.
apiVersion: batch/v1
kind: Job
{{ include "muster.metadata" (list . "ddp") }}
spec:
  completionMode: Indexed
  completions: {{ .Values.examples.pods }}
  parallelism: {{ .Values.examples.pods }}
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "muster.labels" (list . "ddp") | nindent 8 }}
    spec:
      {{- $command := list "python" "/opt/examples/train_torch.py" "--init-method=muster://" (printf "--steps=%d" (int .Values.examples.steps)) }}
      {{- include "muster.examplePod" (list . $command) | nindent 6 }}
{{- end }}
