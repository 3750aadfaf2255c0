# A controller with a DaemonSet's verbs.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpu-health-controller, namespace: gpu-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpu-health-controller}
rules:
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update, patch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/driver], verbs: ['associated-node:update', 'associated-node:patch'], resourceNames: [gpu.example.com]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpu-health-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpu-health-controller}
subjects:
- {kind: ServiceAccount, namespace: gpu-driver, name: gpu-health-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpu-health-controller, namespace: gpu-driver}
spec:
  selector: {matchLabels: {app: gpu-health-controller}}
  template:
    metadata: {labels: {app: gpu-health-controller}}
    spec:
      serviceAccountName: gpu-health-controller
      containers:
      - {name: main, image: gpu-health-controller}
---
# Works at 1.36, for every driver.
apiVersion: v1
kind: ServiceAccount
metadata: {name: device-autoscaler, namespace: batch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: device-autoscaler}
rules:
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update, patch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/driver], verbs: ['arbitrary-node:update', 'arbitrary-node:patch']}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: device-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: device-autoscaler}
subjects:
- {kind: ServiceAccount, namespace: batch, name: device-autoscaler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: device-autoscaler, namespace: batch}
spec:
  selector: {matchLabels: {app: device-autoscaler}}
  template:
    metadata: {labels: {app: device-autoscaler}}
    spec:
      serviceAccountName: device-autoscaler
      containers:
      - {name: main, image: device-autoscaler}
---
# A scheduler that has not been migrated.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gang-scheduler, namespace: batch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gang-scheduler}
rules:
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update, patch]}
- {apiGroups: [''], resources: [pods/binding], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gang-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gang-scheduler}
subjects:
- {kind: ServiceAccount, namespace: batch, name: gang-scheduler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gang-scheduler, namespace: batch}
spec:
  selector: {matchLabels: {app: gang-scheduler}}
  template:
    metadata: {labels: {app: gang-scheduler}}
    spec:
      serviceAccountName: gang-scheduler
      containers:
      - {name: main, image: gang-scheduler}
