{{- if .Values.examples.elastic }}
# torchrun starts the training again whenever a pod goes or comes. A real script would resume from
# its checkpoint.
apiVersion: batch/v1
kind: Job
{{ include "muster.metadata" (list . "elastic") }}
spec:
  parallelism: {{ .Values.examples.pods }}
  backoffLimit: 10
  template:
    metadata:
      labels: {{- include "muster.labels" (list . "elastic") | nindent 8 }}
    spec:
      {{- $command := list "torchrun" (printf "--nnodes=1:%d" (int .Values.examples.pods)) "--nproc-per-node=2" "--max-restarts=10"
            "--rdzv-backend=muster" "--rdzv-endpoint=$(MUSTER_COORDINATOR)" "--rdzv-id=$(MUSTER_JOB)" "--local-addr=$(POD_IP)"
            "/opt/examples/train_torch.py" (printf "--steps=%d" (int .Values.examples.steps)) }}
      {{- include "muster.examplePod" (list . $command) | nindent 6 }}
{{- end }}
