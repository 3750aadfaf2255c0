# A test that was left behind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slice-publisher}
rules:
- {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ci-fake-devices}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slice-publisher}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:ci'}
