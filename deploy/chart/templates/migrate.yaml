{{- if .Values.portal.enabled }}
apiVersion: batch/v1
kind: Job
metadata: {{ include "claimwatch.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    spec: {{ include "claimwatch.pod" (list . false) | trim | nindent 6 }}
      restartPolicy: Never
      {{ if .Values.portal.thisCluster }}initContainers{{ else }}containers{{ end }}:
      - name: migrate
        {{- include "claimwatch.container" (list . "migrate" (list "migrate") false) | nindent 8 }}
      {{- with .Values.portal.thisCluster }}
      containers:
      - name: register
        {{- include "claimwatch.container" (list $ "migrate" (list "cluster" "add" (toString .) "--in-cluster" "--if-missing") false) | nindent 8 }}
      {{- end }}
{{- end }}
