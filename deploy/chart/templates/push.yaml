{{- if .Values.push.enabled }}
{{- $args := list "push" (required "push.portalUrl is needed" .Values.push.portalUrl) (required "push.cluster is needed" .Values.push.cluster | toString) }}
apiVersion: batch/v1
kind: CronJob
metadata: {{ include "claimwatch.metadata" (list . "push") | nindent 2 }}
spec:
  schedule: {{ .Values.push.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 1800
      template:
        spec: {{ include "claimwatch.pod" (list . true) | trim | nindent 10 }}
          restartPolicy: Never
          containers:
          - name: push
            {{- include "claimwatch.container" (list . "push" $args true) | nindent 12 }}
{{- end }}
