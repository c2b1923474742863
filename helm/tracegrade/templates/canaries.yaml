{{- $host := printf "%s.%s:%v" (include "tracegrade.name" .) .Release.Namespace .Values.service.port }}
{{- /* An upgrade with --reuse-values has no `canaries`. */}}
{{- with (.Values.canaries).argo }}{{ if .enabled }}
{{- $argo := . }}
{{- range .namespaces | default (list $.Release.Namespace) }}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
{{ include "tracegrade.metadata" (dict "root" $ "suffix" "canary" "namespace" .) }}
spec:
  args:
    - {name: monitor}
    - {name: stable}
    - {name: candidate}
    - {name: field, value: {{ quote $argo.field }}}
    - {name: margin, value: {{ quote $argo.margin }}}
    - {name: value-margin, value: {{ quote $argo.valueMargin }}}
    - name: token
      valueFrom: {secretKeyRef: {{ toJson $argo.tokenSecret }}}
  metrics:
    - name: quality
      interval: {{ quote $argo.interval }}
      # With both conditions, `undecided` is Inconclusive. A lone condition would imply its opposite.
      successCondition: result == "not_worse"
      failureCondition: result == "worse"
      # Without consecutiveSuccessLimit, reaching `count` succeeds even if nothing was decided.
      # One less than `count` ends such a run as Inconclusive on controllers that ignore it, too.
      count: {{ int $argo.count }}
      inconclusiveLimit: {{ sub (int $argo.count) 1 }}
      consecutiveSuccessLimit: 1
      failureLimit: 0
      consecutiveErrorLimit: 30  # about five minutes without tracegrade abort the rollout
      provider:
        web:
          method: POST
          url: http://{{ $host }}/api/canaries
          timeoutSeconds: 60
          headers:
            - {key: Authorization, value: "Bearer {{ "{{args.token}}" }}"}
          jsonBody:
            {{- range list "monitor" "field" "stable" "candidate" "margin" "value-margin" }}
            {{ replace "-" "_" . }}: {{ printf "{{args.%s}}" . | quote }}
            {{- end }}
          jsonPath: "{$.decision}"
{{- end }}
{{- end }}{{ end }}

{{- with (.Values.canaries).flagger }}{{ if .enabled }}
{{- $flagger := . }}
{{- $token := required "canaries.flagger.token is needed: Flagger cannot read one from a Secret" .token }}
{{- range required "canaries.flagger.targets names no Deployment" (.targets | default nil) }}
{{- $question := dict "monitor" .monitor "field" $flagger.field "stable" (printf "%s-primary" .deployment) "candidate" .deployment }}
{{- $question = merge (dict) (.question | default dict) $question }}
{{- $spec := deepCopy .spec }}
{{- if or $spec.skipAnalysis ($spec.analysis).skipAnalysis }}{{ fail "skipAnalysis would promote without asking tracegrade" }}{{ end }}
{{- $hooks := $spec.analysis.webhooks | default list }}
{{- /* A `rollout` hook has two outcomes. It takes a gate and a rollback hook to have three. */}}
{{- range $type, $hook := dict "pre-rollout" "start" "confirm-promotion" "promote" "rollback" "rollback" }}
{{- $url := printf "http://flagger:%s@%s/api/canaries/flagger/%s" (urlquery $token | replace "+" "%20") $host $hook }}
{{- $hooks = append $hooks (dict "name" (printf "tracegrade-%s" $hook) "type" $type "url" $url "timeout" "60s" "metadata" $question) }}
{{- end }}
{{- $_ := set $spec.analysis "webhooks" $hooks }}
{{- $_ = set $spec "targetRef" (dict "apiVersion" "apps/v1" "kind" "Deployment" "name" .deployment) }}
---
apiVersion: flagger.app/v1beta1
kind: Canary
{{ include "tracegrade.metadata" (dict "root" $ "suffix" .deployment "namespace" .namespace) }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}{{ end }}
