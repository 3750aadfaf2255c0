"""An object as a policy sees it: with the server's defaults filled in, and its zero values gone."""

from collections.abc import Callable
from typing import Any

from audit.admission.matching import NAME_LABEL
from audit.admission.pod_defaults import (
    Object,
    default_pod,
    default_template,
    default_volume_claim,
    fill,
    new_pod_status,
)
from claims import kinds
from claims.catalogue import Resource, served_by_default
from claims.whole import UNKNOWN, unknown_paths

# Go keeps a zero only where a field is a pointer or is required. These are the other fields of pods and workloads.
_ZERO_IS_DROPPED = {
    *("hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "readOnly", "hostPort", "paused"),
    *("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"),
    "minReadySeconds",
}
_ZERO_IS_KEPT_IN = ("csi", "azureDisk")
_EMPTY_TEXT_IS_KEPT = {"storageClassName", "apiGroup", "pathType"}
_FREE_MAPS = {
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "data",
    "binaryData",
    "parameters",
    "volumeAttributes",
}
_FREE_MAPS |= {"requests", "limits", "overhead", "options"}
_SET_ON_CREATION = ("uid", "creationTimestamp", "managedFields", "generation")
_WITHOUT_GENERATION = ("", kinds.RBAC_GROUP)
_JOB_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid", "batch.kubernetes.io/job-name", "job-name")


def has_known_defaults(resource: Resource) -> bool:
    return kinds.find_kind(resource.group, resource.kind) in (kinds.PODS, *kinds.WORKLOADS)


def as_admitted(resource: Resource, item: Object, schema: Any = None, old: Object | None = None) -> Object:
    """One that a server has stored is left as it is."""
    item |= {"apiVersion": resource.api_version, "kind": resource.kind}
    if item["metadata"].get("uid"):
        return item
    written = item
    try:
        item = _defaulted(resource, written, schema)
    except (AttributeError, TypeError, LookupError):
        if not any(unknown_paths(written)):
            raise
        # Terraform does not know a whole part yet, so nor are the defaults inside it known.
        item = written | {"metadata": dict(written["metadata"]), "spec": UNKNOWN}
    meta = item["metadata"]
    meta |= dict.fromkeys(_SET_ON_CREATION, UNKNOWN) | ({"resourceVersion": UNKNOWN} if old else {})
    meta.setdefault("name", UNKNOWN)
    if has_known_defaults(resource):
        meta["generation"] = UNKNOWN if old else 1
    elif resource.group in _WITHOUT_GENERATION:
        del meta["generation"]
    if old:
        meta |= {name: old["metadata"][name] for name in ("uid", "creationTimestamp") if name in old["metadata"]}
    if old and "status" in old and "status" in resource.subresources:
        item["status"] = old["status"]
    else:
        _reset_status(resource, item)
    return item


def _defaulted(resource: Resource, item: Object, schema: Any) -> Object:
    if resource.group in served_by_default():
        item = dict(_without_zeros(item))
    else:
        item = _by_schema(item, schema or {}) | {"metadata": _without_zeros(item["metadata"])}
    _DEFAULTS.get((resource.group, resource.kind), lambda item: None)(item)
    return item


def as_created_again(resource: Resource, item: Object) -> None:
    """Takes from a stored object what it gained after it was admitted."""
    _reset_status(resource, item)
    if (resource.group, resource.kind) == ("", "Pod"):
        # A scheduler's binding leaves no trace in managedFields.
        managed = item["metadata"].get("managedFields")
        scheduled = "f:nodeName" not in str(managed) if managed else item["metadata"].get("ownerReferences")
        if scheduled:
            item["spec"].pop("nodeName", None)


def _reset_status(resource: Resource, item: Object) -> None:
    if (resource.group, resource.kind) == ("", "Pod") and isinstance(item["spec"], dict):
        item["status"] = new_pod_status(item["spec"])
    elif "status" in resource.subresources and (resource.group, resource.kind) != ("", "Node"):
        item["status"] = UNKNOWN


def _without_zeros(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_without_zeros(item) for item in value]
    if not isinstance(value, dict):
        return value
    if key in _FREE_MAPS and not any(isinstance(item, dict | list) for item in value.values()):
        return {name: "" if item is None else item for name, item in value.items()}
    kept = {name: _without_zeros(item, name) for name, item in value.items()}
    return {name: item for name, item in kept.items() if not _is_dropped(name, item, key)}


def _is_dropped(name: str, value: Any, parent: str) -> bool:
    if value == "":
        return name not in _EMPTY_TEXT_IS_KEPT
    if value == {}:
        return name in _FREE_MAPS
    return value in (None, []) or (not value and name in _ZERO_IS_DROPPED and parent not in _ZERO_IS_KEPT_IN)


def _by_schema(value: Any, schema: Object) -> Any:
    if isinstance(value, list):
        return [_by_schema(item, schema.get("items") or {}) for item in value]
    if not isinstance(value, dict):
        return value
    fields, others = schema.get("properties") or {}, schema.get("additionalProperties")
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    stated = {name: item for name, item in value.items() if item is not None or fields.get(name, {}).get("nullable")}
    below = others if isinstance(others, dict) else {}
    return {name: _by_schema(item, fields.get(name, below)) for name, item in (defaults | stated).items()}


def _template(spec: Object) -> Object:
    template = fill(spec["template"], metadata={})
    default_template(template["spec"])
    return spec


def _rolling(strategy: Object, **rolling: Any) -> None:
    if fill(strategy, type="RollingUpdate")["type"] == "RollingUpdate":
        fill(strategy.setdefault("rollingUpdate", {}), **rolling)


def _deployment(item: Object) -> None:
    spec = fill(_template(item["spec"]), replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600, strategy={})
    _rolling(spec["strategy"], maxUnavailable="25%", maxSurge="25%")


def _daemon_set(item: Object) -> None:
    spec = fill(_template(item["spec"]), revisionHistoryLimit=10, updateStrategy={})
    _rolling(spec["updateStrategy"], maxUnavailable=1, maxSurge=0)
    item["metadata"].setdefault("annotations", {}).setdefault("deprecated.daemonset.template.generation", "1")


def _stateful_set(item: Object) -> None:
    spec = fill(_template(item["spec"]), replicas=1, revisionHistoryLimit=10, podManagementPolicy="OrderedReady")
    fill(spec, serviceName="", updateStrategy={}, persistentVolumeClaimRetentionPolicy={})
    fill(spec["persistentVolumeClaimRetentionPolicy"], whenDeleted="Retain", whenScaled="Retain")
    if "type" not in spec["updateStrategy"] or "rollingUpdate" in spec["updateStrategy"]:
        _rolling(spec["updateStrategy"], partition=0)
    for claim in spec.get("volumeClaimTemplates", ()):
        fill(claim, apiVersion="v1", kind="PersistentVolumeClaim", status={"phase": "Pending"})
        default_volume_claim(claim["spec"])


def _replication_controller(item: Object) -> None:
    spec = fill(_template(item["spec"]), replicas=1)
    if labels := spec["template"]["metadata"].get("labels"):
        fill(spec, selector=labels)
        fill(item["metadata"], labels=labels)


def _job(item: Object) -> None:
    spec = _template(item["spec"])
    if "parallelism" not in spec:
        fill(spec, completions=1, parallelism=1)
    fill(spec, backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in spec else 6, completionMode="NonIndexed")
    fill(spec, podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed")
    fill(spec, suspend=False, manualSelector=False)
    for rule in spec.get("podFailurePolicy", {}).get("rules", ()):
        for condition in rule.get("onPodConditions", ()):
            fill(condition, status="True")
    labels = spec["template"]["metadata"].get("labels", {})
    if not spec["manualSelector"]:
        name = item["metadata"].get("name", UNKNOWN)
        labels = spec["template"]["metadata"]["labels"] = labels | {
            k: name if "name" in k else UNKNOWN for k in _JOB_LABELS
        }
        fill(spec, selector={"matchLabels": {_JOB_LABELS[0]: UNKNOWN}})
    if labels:
        fill(item["metadata"], labels=labels)


def _cron_job(item: Object) -> None:
    spec = fill(item["spec"], concurrencyPolicy="Allow", suspend=False)
    fill(spec, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1)
    _template(fill(spec["jobTemplate"], metadata={})["spec"])


def _namespace(item: Object) -> None:
    item["metadata"].setdefault("labels", {})[NAME_LABEL] = item["metadata"].get("name", UNKNOWN)
    fill(item.setdefault("spec", {}), finalizers=["kubernetes"])


def _service(item: Object) -> None:
    spec = fill(item.setdefault("spec", {}), type="ClusterIP", sessionAffinity="None")
    if spec["type"] != "ExternalName":
        fill(spec, internalTrafficPolicy="Cluster")
        fill(spec, **dict.fromkeys(("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"), UNKNOWN))
    exposed = spec["type"] in ("NodePort", "LoadBalancer")
    if exposed or "externalIPs" in spec:
        fill(spec, externalTrafficPolicy="Cluster")
    if spec["type"] == "LoadBalancer":
        fill(spec, allocateLoadBalancerNodePorts=True)
    for port in spec.get("ports", ()):
        fill(port, protocol="TCP", targetPort=port.get("port"), **({"nodePort": UNKNOWN} if exposed else {}))


def _binding(item: Object) -> None:
    item["roleRef"]["apiGroup"] = kinds.RBAC_GROUP
    for subject in item.get("subjects", ()):
        subject.pop("apiGroup", None)
        subject |= {} if subject["kind"] == "ServiceAccount" else {"apiGroup": kinds.RBAC_GROUP}


def _claim(item: Object) -> None:
    spec = item.setdefault("spec", {})
    if "spec" in spec:
        fill(spec, metadata={})
    for request in spec.get("spec", spec).setdefault("devices", {}).get("requests", ()):
        for exact in request.get("firstAvailable") or [request.get("exactly", request)]:
            if fill(exact, allocationMode="ExactCount")["allocationMode"] == "ExactCount":
                fill(exact, count=1)


def _volume_claim(item: Object) -> None:
    default_volume_claim(fill(item["spec"], storageClassName=UNKNOWN))
    fill(item["metadata"], finalizers=["kubernetes.io/pvc-protection"])


def _network_policy(item: Object) -> None:
    spec = fill(item["spec"], podSelector={})
    fill(spec, policyTypes=["Ingress", *["Egress"] * ("egress" in spec)])
    for rule in (*spec.get("ingress", ()), *spec.get("egress", ())):
        for port in rule.get("ports", ()):
            fill(port, protocol="TCP")


_DEFAULTS: dict[tuple[str, str], Callable[[Object], object]] = {
    ("", "Pod"): lambda item: default_pod(item["spec"]),
    ("", "PodTemplate"): _template,
    ("", "ReplicationController"): _replication_controller,
    ("apps", "Deployment"): _deployment,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "ReplicaSet"): lambda item: fill(_template(item["spec"]), replicas=1),
    ("batch", "Job"): _job,
    ("batch", "CronJob"): _cron_job,
    ("", "Namespace"): _namespace,
    ("", "Service"): _service,
    ("", "PersistentVolumeClaim"): _volume_claim,
    ("networking.k8s.io", "NetworkPolicy"): _network_policy,
    ("networking.k8s.io", "Ingress"): lambda item: fill(item["spec"], ingressClassName=UNKNOWN),
    ("autoscaling", "HorizontalPodAutoscaler"): lambda item: fill(item["spec"], minReplicas=1),
    (kinds.RBAC_GROUP, "RoleBinding"): _binding,
    (kinds.RBAC_GROUP, "ClusterRoleBinding"): _binding,
    (kinds.DRA_GROUP, "ResourceClaim"): _claim,
    (kinds.DRA_GROUP, "ResourceClaimTemplate"): _claim,
}
