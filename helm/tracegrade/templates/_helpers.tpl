{{/* Short enough for the longest suffix. */}}
{{- define "tracegrade.name" -}}
{{- ternary .Release.Name (printf "%s-tracegrade" .Release.Name) (contains "tracegrade" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "tracegrade.selector" -}}
app.kubernetes.io/name: tracegrade
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list $ role). */}}
{{- define "tracegrade.roleSelector" -}}
{{ include "tracegrade.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (dict "root" $), and optionally "suffix", "namespace", "labels" and "annotations". */}}
{{- define "tracegrade.metadata" -}}
metadata:
  name: {{ list (include "tracegrade.name" .root) .suffix | compact | join "-" }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- include "tracegrade.selector" .root | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "tracegrade.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "tracegrade.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "tracegrade.job" -}}
{{- .Values.monitoring.job | default (printf "%s/%s" .Release.Namespace (include "tracegrade.name" .)) -}}
{{- end -}}

{{- define "tracegrade.consoleUrl" -}}
{{- $ingress := printf "%s://%s" (ternary "http" "https" (empty .Values.ingress.tlsSecret)) .Values.ingress.host -}}
{{- .Values.monitoring.consoleUrl | default (ternary $ingress "http://localhost:4318" .Values.ingress.enabled) | trimSuffix "/" -}}
{{- end -}}
