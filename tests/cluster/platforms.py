"""RBAC in the shape of what platforms and Argo CD install: the rights of theirs that come near devices."""

from tests.support import manifests as m

READ_ALL = m.rule("*", "get list watch", group="*")


def _as_administrator(name, subject):
    return m.binding(name, "cluster-admin", subject)


GKE = [
    _as_administrator("storage-version-migration-migrator-v2", m.user("system:storageversionmigrator")),
    m.binding("kubelet-cluster-admin", "system:node"),
    *m.granted("system:kubestore-collector", m.user("system:kubestore-collector"), READ_ALL),
    *m.granted(
        "cluster-autoscaler",
        m.user("system:cluster-autoscaler"),
        m.rule("resourceclaims resourceslices deviceclasses", "get list watch"),
        m.rule("pods/status nodes", "update patch", group=""),
    ),
    *m.granted(
        "system:glbc-status",
        m.user("system:l7-lb-controller"),
        m.rule("ingresses/status", "update", group="networking.k8s.io"),
    ),
    *m.granted("pdcsi-node", m.account("pdcsi-node-sa", "kube-system"), m.rule("nodes", "get", group="")),
    m.workload(
        "DaemonSet",
        "pdcsi-node",
        "kube-system",
        runs_as="pdcsi-node-sa",
        host_path="/var/lib/kubelet/plugins/pd.csi.storage.gke.io/",
        sidecar="csi-driver-registrar",
    ),
]

EKS = [
    _as_administrator("eks:addon-cluster-admin", m.user("eks:addon-manager")),
    *m.granted(
        "eks:addon-manager-otel",
        m.user("eks:addon-manager"),
        m.rule("namespaces", "create get patch update", ["opentelemetry-operator-system"], group=""),
    ),
    *m.granted(
        "eks:fargate-scheduler", m.user("eks:fargate-scheduler"), m.SCHEDULING, m.rule("pods/status", "patch", group="")
    ),
    *m.granted("eks:k8s-metrics", m.user("eks:k8s-metrics"), READ_ALL),
    m.binding("eks:kube-proxy", "system:node-proxier", m.account("kube-proxy", "kube-system")),
    *m.granted(
        "eks:podsecuritypolicy:authenticated",
        m.group("system:authenticated"),
        m.rule("podsecuritypolicies", "use", ["eks.privileged"], group="policy"),
    ),
    *m.granted("aws-node", m.account("aws-node", "kube-system"), m.rule("namespaces pods nodes", "get list", group="")),
    m.workload("DaemonSet", "aws-node", "kube-system", runs_as="aws-node"),
]

OPENSHIFT = [
    *(m.namespace(name) for name in ("openshift-infra", "openshift-control", "openshift-multus", "project")),
    m.binding("cluster-admins", "cluster-admin", m.group("system:cluster-admins"), m.user("system:admin")),
    *m.granted("system:master", m.group("system:masters"), m.EVERYTHING),
    *m.granted(
        "system:openshift:controller:origin-namespace-controller",
        m.account("origin-namespace-controller", "openshift-infra"),
        m.rule("namespaces/finalize namespaces/status", "update", group=""),
    ),
    *m.granted(
        "self-provisioner",
        m.group("system:authenticated:oauth"),
        m.rule("projectrequests", "create", group="project.openshift.io"),
    ),
    *m.granted(
        "system:scope-impersonation",
        m.group("system:authenticated"),
        m.rule("userextras/scopes.authorization.openshift.io", "impersonate", group="authentication.k8s.io"),
    ),
    *m.granted(
        "system:image-puller",
        m.group("system:serviceaccounts:project"),
        m.rule("imagestreams/layers", "get", group="image.openshift.io"),
        namespace="project",
    ),
    m.binding("admin", "admin", m.user("developer"), namespace="project"),
    m.binding("scheduler-recovery", "system:kube-scheduler", m.account("recovery", "openshift-control")),
    _as_administrator("system:openshift:operator:cluster-version", m.account("default", "openshift-control")),
    m.workload("Deployment", "cluster-version-operator", "openshift-control", runs_as="default"),
    _as_administrator("node-agent", m.account("agent", "openshift-multus")),
    m.workload("DaemonSet", "agent", "openshift-multus", runs_as="agent"),
]

_ARGO_SERVER = [m.rule("*", "delete get patch", group="*"), m.rule("*/finalizers", "update", group="*")]
ARGO_CD = [
    *(m.namespace(name) for name in ("argocd", "team-apps")),
    *m.granted("argocd-application-controller", m.account("argocd-application-controller", "argocd"), m.EVERYTHING),
    m.workload("StatefulSet", "controller", "argocd", runs_as="argocd-application-controller"),
    *m.granted("argocd-server", m.account("argocd-server", "argocd"), *_ARGO_SERVER),
    m.workload("Deployment", "server", "argocd", runs_as="argocd-server"),
    # An instance for one namespace holds the server's rules through a RoleBinding, and deploys as its admin.
    m.binding("server", "argocd-server", m.account("team-server", "argocd"), namespace="team-apps"),
    m.binding("controller", "admin", m.account("team", "argocd"), namespace="team-apps"),
]

PLATFORMS = {"GKE": GKE, "EKS": EKS, "OpenShift": OPENSHIFT, "Argo CD": ARGO_CD}
