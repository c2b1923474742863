{{- if .Values.networkPolicy.enabled }}
{{- $selectors := dict "clients" (include "tracegrade.roleSelector" (list . "api")) "scrapers" (include "tracegrade.selector" .) }}
{{- range $peers, $selector := $selectors }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tracegrade.metadata" (dict "root" $ "suffix" $peers) }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- with get $.Values.networkPolicy $peers }}
  ingress:
    - ports: [{port: http}{{ if eq $peers "clients" }}, {port: grpc}{{ end }}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}
