apiVersion: v1
kind: Namespace
metadata: {name: kube-system}
---
apiVersion: v1
kind: Namespace
metadata: {name: gpu-driver}
---
apiVersion: v1
kind: Namespace
metadata: {name: net-driver}
---
apiVersion: v1
kind: Namespace
metadata: {name: fpga-driver}
---
apiVersion: v1
kind: Namespace
metadata: {name: batch, labels: {resource.k8s.io/admin-access: 'true'}}
---
apiVersion: v1
kind: Namespace
metadata: {name: ci}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-node-1}
status: {capacity: {cpu: 64}, allocatable: {cpu: 62000m}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-node-2}
status: {capacity: {cpu: 64}, allocatable: {cpu: 62000m}}
---
apiVersion: v1
kind: Node
metadata: {name: edge-node-1}
status: {capacity: {cpu: 8}, allocatable: {cpu: 7500m}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: platform-admins}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: platform-admins}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: developers, namespace: vision}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: vision-developers}
---
# Owning a namespace includes its claims' status, and its labels.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: owners, namespace: speech}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: speech-leads}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: on-call, namespace: gpu-monitoring}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: sre-on-call}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: all-gpus, namespace: gpu-monitoring}
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly: {deviceClassName: gpu.example.com, allocationMode: All, adminAccess: true}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: profiler-gpus, namespace: speech}
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly: {deviceClassName: gpu.example.com, adminAccess: true}
---
# A pipeline that deploys a driver can run anything under that driver's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: net-driver}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
- {kind: ServiceAccount, namespace: vision, name: deployer}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer, namespace: vision}
