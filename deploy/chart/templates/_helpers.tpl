{{- define "claimwatch.name" -}}
{{ ternary .Release.Name (printf "%s-claimwatch" .Release.Name) (contains "claimwatch" .Release.Name) | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- define "claimwatch.selector" -}}
app.kubernetes.io/name: claimwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list: the root, and the end of the name. */}}
{{- define "claimwatch.metadata" -}}
{{- $ := first . -}}
name: {{ include "claimwatch.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "claimwatch.selector" $ | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* Takes a list: the root, and whether the pod reads clusters. */}}
{{- define "claimwatch.pod" -}}
{{- $ := first . -}}
{{- $reads := last . -}}
{{- if $reads }}
serviceAccountName: {{ include "claimwatch.name" $ }}-reader
{{- end }}
automountServiceAccountToken: {{ $reads }}
enableServiceLinks: false
securityContext: {{ toJson $.Values.podSecurityContext }}
imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
nodeSelector: {{ toJson $.Values.nodeSelector }}
tolerations: {{ toJson $.Values.tolerations }}
volumes:
- {name: data, emptyDir: {}}
- {name: tmp, emptyDir: {}}
{{- if and $reads $.Values.portal.kubeconfigSecret }}
- {name: kubeconfigs, secret: {secretName: {{ $.Values.portal.kubeconfigSecret | quote }}}}
{{- end }}
{{- end }}

{{/* Takes a list: the root, the name of the container's values, its arguments, and whether it reads clusters. */}}
{{- define "claimwatch.container" -}}
{{- $ := first . -}}
{{- $secret := required "existingSecret must name the Secret with the credentials" $.Values.existingSecret -}}
{{- $needed := list "DATABASE_URL" "REDIS_URL" "SECRET_KEY" -}}
{{- if eq (index . 1) "push" }}{{ $needed = list "TOKEN" }}{{ end -}}
image: {{ printf "%s:%s" $.Values.image.repository (toString ($.Values.image.tag | default $.Chart.AppVersion)) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
args: {{ toJson (index . 2) }}
envFrom: [{secretRef: {name: {{ $secret | quote }}}}]
env:
{{- /* Named one by one, so that a missing key stops the pod and does not leave it on SQLite. */}}
{{- range $needed }}
- {name: CLAIMWATCH_{{ . }}, valueFrom: {secretKeyRef: {name: {{ $secret | quote }}, key: CLAIMWATCH_{{ . }}}}}
{{- end }}
- {name: CLAIMWATCH_BASE_URL, value: {{ $.Values.portal.baseUrl | quote }}}
{{- range $name, $value := $.Values.settings }}
- {name: {{ $name | quote }}, value: {{ $value | quote }}}
{{- end }}
resources: {{ toJson (get $.Values (index . 1)).resources }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
volumeMounts:
- {name: data, mountPath: /data}
- {name: tmp, mountPath: /tmp}
{{- if and (last .) $.Values.portal.kubeconfigSecret }}
- {name: kubeconfigs, mountPath: /kubeconfigs, readOnly: true}
{{- end }}
{{- end }}
