{{- if .Values.portal.enabled }}
{{- $arguments := dict
  "web" (list "web" "--host" "0.0.0.0")
  "worker" (list "worker" "--concurrency" (toString .Values.worker.concurrency))
  "beat" (list "beat")
  "watcher" (list "watch") }}
{{- range $name, $args := $arguments }}
{{- $reads := has $name (list "worker" "watcher") }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "claimwatch.metadata" (list $ $name) | nindent 2 }}
spec:
  replicas: {{ (get $.Values $name).replicas }}
  selector:
    matchLabels: {{ include "claimwatch.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels: {{ include "claimwatch.selector" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
    spec: {{ include "claimwatch.pod" (list $ $reads) | trim | nindent 6 }}
      containers:
      - name: {{ $name }}
        {{- include "claimwatch.container" (list $ $name $args $reads) | nindent 8 }}
        {{- if eq $name "web" }}
        ports: [{name: http, containerPort: 8000}]
        startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
        livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
        {{- else }}
        livenessProbe:
          exec: {command: [sh, -c, 'test -n "`find "$CLAIMWATCH_HEARTBEAT_FILE" -mmin -2`"']}
          initialDelaySeconds: 60
          periodSeconds: 30
          timeoutSeconds: 5
        {{- end }}
{{- end }}
{{- end }}
