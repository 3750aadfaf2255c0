# Removed a week later.
apiVersion: v1
kind: ServiceAccount
metadata: {name: claim-janitor, namespace: batch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: claim-janitor}
rules:
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: claim-janitor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: claim-janitor}
subjects:
- {kind: ServiceAccount, namespace: batch, name: claim-janitor}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: claim-janitor, namespace: batch}
spec:
  selector: {matchLabels: {app: claim-janitor}}
  template:
    metadata: {labels: {app: claim-janitor}}
    spec:
      serviceAccountName: claim-janitor
      containers:
      - {name: main, image: claim-janitor}
