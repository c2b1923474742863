{{/* The pod of every role, and of the migration. Takes (dict "root" $ "role" ... "resources" ...). */}}
{{- define "tracegrade.pod" -}}
{{- $values := .root.Values -}}
{{- $serves := ne .role "migrate" -}}
metadata:
  labels:
    {{- include "tracegrade.roleSelector" (list .root .role) | nindent 4 }}
    {{- with $values.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    checksum/kafka: {{ toJson $values.config.kafka | sha256sum }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- /* The migration is a hook: it runs before the chart's own service account and ConfigMap exist. */}}
  {{- if or $serves (not $values.serviceAccount.create) }}
  serviceAccountName: {{ include "tracegrade.serviceAccount" .root }}
  {{- end }}
  automountServiceAccountToken: false
  enableServiceLinks: false  # they would define TRACEGRADE_* variables
  restartPolicy: {{ ternary "Always" "Never" $serves }}
  terminationGracePeriodSeconds: 45
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with $values.runAsUser }}
    runAsUser: {{ int64 . }}
    runAsGroup: {{ int64 . }}
    fsGroup: {{ int64 . }}
    {{- end }}
  {{- range $key, $value := dict "imagePullSecrets" $values.image.pullSecrets "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "affinity" $values.affinity }}
  {{- if $value }}
  {{ $key }}: {{- toYaml $value | nindent 4 }}
  {{- end }}
  {{- end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "tracegrade.roleSelector" (list .root .role) | nindent 10 }}
  containers:
    - name: tracegrade
      image: {{ required "set image.repository to the image that you built from deploy/Dockerfile" $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      {{- if $serves }}
      args: [serve, --role, {{ .role }}, --host, 0.0.0.0, --port, "4318"]
      ports:
        - {name: http, containerPort: 4318}
        {{- if eq .role "api" }}
        - {name: grpc, containerPort: 4317}
        {{- end }}
      startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 150}
      livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 4}
      readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
      {{- if eq .role "api" }}
      lifecycle:  # go on answering until the Service has stopped sending
        preStop: {exec: {command: [sleep, "5"]}}
      {{- end }}
      {{- else }}
      args: [migrate]
      {{- end }}
      envFrom:
        - secretRef:
            name: {{ required "set existingSecret to a Secret with TRACEGRADE_DATABASE_URL and TRACEGRADE_API_TOKEN" $values.existingSecret }}
      env:
        - {name: TRACEGRADE_PRIVATE_DATABASE, value: "false"}
        {{- if $serves }}
        - {name: TRACEGRADE_CONFIG, value: /etc/tracegrade/tracegrade.yaml}
        {{- end }}
        - {name: TRACEGRADE_INSTALLATION, value: {{ printf "%s/%s" .root.Release.Namespace .root.Release.Name | quote }}}
        {{- with $values.kafka.bootstrapServers }}
        - {name: TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS, value: {{ quote . }}}
        {{- end }}
        {{- with $values.env }}{{ toYaml . | nindent 8 }}{{ end }}
      resources: {{- toYaml .resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $serves }}
        - {name: config, mountPath: /etc/tracegrade, readOnly: true}
        {{- end }}
        {{- with $values.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if $serves }}
    - name: config
      configMap:
        name: {{ $values.existingConfigMap | default (include "tracegrade.name" .root) }}
    {{- end }}
    {{- with $values.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end -}}
