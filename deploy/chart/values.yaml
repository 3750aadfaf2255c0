image:
  # Build it from the Dockerfile, and push it to a registry of yours.
  repository: claimwatch
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you make, whose keys are settings. The portal needs CLAIMWATCH_DATABASE_URL, CLAIMWATCH_REDIS_URL
# and CLAIMWATCH_SECRET_KEY; the CronJob needs CLAIMWATCH_TOKEN.
existingSecret: claimwatch

# Settings that are not secret, such as CLAIMWATCH_OIDC_ISSUER.
settings: {}

# Lets the worker, the watcher and the CronJob read this cluster: get, list and watch, and no Secrets.
readerRole: true

portal:
  enabled: true
  # The address that people use. The default suits `kubectl port-forward`.
  baseUrl: http://127.0.0.1:8000
  # The name under which this cluster is scanned. Empty scans only the clusters that you add.
  thisCluster: local
  # A Secret of kubeconfig files for other clusters, mounted at /kubeconfigs.
  kubeconfigSecret: ""
  ingress:
    enabled: false  # for the host of baseUrl
    className: ""
    annotations: {}
    tlsSecret: ""

web:
  replicas: 1
  resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1Gi}}
worker:
  replicas: 1
  concurrency: 16
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}
beat:
  replicas: 1
  resources: {requests: {cpu: 10m, memory: 128Mi}, limits: {memory: 256Mi}}
watcher:
  replicas: 1
  resources: {requests: {cpu: 50m, memory: 192Mi}, limits: {memory: 1Gi}}
migrate:
  resources: {requests: {cpu: 100m, memory: 192Mi}, limits: {memory: 512Mi}}

# For a cluster that the portal cannot reach: set portal.enabled to false, and this to true.
push:
  enabled: false
  portalUrl: ""
  cluster: ""
  schedule: "17 * * * *"
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

# OpenShift chooses the ids itself: set runAsUser and fsGroup to null there.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}

nodeSelector: {}
tolerations: []
