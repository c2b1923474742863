apiVersion: v1
kind: Service
{{ include "tracegrade.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tracegrade.roleSelector" (list . "api") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
    {{- /* An upgrade with --reuse-values has no grpcPort. */}}
    {{- $grpcPort := .Values.service.grpcPort | default 4317 }}
    {{- if ne (int $grpcPort) (int .Values.service.port) }}
    - {name: grpc, port: {{ $grpcPort }}, targetPort: grpc, appProtocol: grpc}
    {{- end }}
---
# Every role, for scraping.
apiVersion: v1
kind: Service
{{ include "tracegrade.metadata" (dict "root" . "suffix" "metrics" "labels" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "tracegrade.selector" . | nindent 4 }}
  ports: [{name: http, port: 4318, targetPort: http}]
