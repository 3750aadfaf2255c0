"""The one decoder: any served version of an object becomes its slim record."""

import re
from collections.abc import Callable
from sys import intern
from typing import Any, NamedTuple

import msgspec

from claims import kinds, objects, wire
from claims.kinds import Kind
from claims.refs import Ref, digest

Source = msgspec.Raw | dict[str, Any]
Fields = dict[str, Any]

_SELECTED_DRIVER = re.compile(r"""device\.driver\s*==\s*["']([^"']+)["']|["']([^"']+)["']\s*==\s*device\.driver""")
_PLUGIN_FOLDER = re.compile(r"kubelet/+plugins/+([^/]+\.[^/]+)")
_CSI_SIDECAR = re.compile(r"\bcsi|driver-registrar")
_ACCOUNT_USER = re.compile(r"system:serviceaccount:([a-z0-9-]+):([a-z0-9.-]+)")

_RBAC_FIELDS = {"apiVersion", "kind", "metadata", "rules", "aggregationRule", "roleRef", "subjects"}
_RULE_FIELDS = {"apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"}
_BOOLEAN_FIELDS = {"adminAccess", "controller"}
_YAML_BOOLEANS = {"y": True, "yes": True, "on": True, "n": False, "no": False, "off": False}
_TEXT_COLLECTIONS = {"labels", "matchLabels", "apiGroups", "resources", "resourceNames", "verbs", "values"}


class DecodeError(ValueError):
    """An object that an API server would refuse."""


def decode(kind: Kind, source: Source, default_namespace: str = "default") -> objects.Record:
    reader = READERS[kind]
    item = _parse(source, reader.shape)
    common = _common(kind, item.metadata, default_namespace)
    if not item.metadata.name:
        common["name"] += digest(item)[:5]  # the server would give each such object a name of its own
    return reader.record(**common, **reader.reduce(item, common))


def unknown_rbac_fields(source: Source) -> list[str]:
    """A slip such as `subject` or `resourceName` silently changes what a handwritten role or binding gives."""
    item = source if isinstance(source, dict) else msgspec.json.decode(source)
    rules = (rule for rule in item.get("rules") or () if isinstance(rule, dict))
    parts = [(item, _RBAC_FIELDS), *((rule, _RULE_FIELDS) for rule in rules)]
    return [str(name) for part, known in parts for name, value in part.items() if value and name not in known]


def _parse(source: Source, shape: type[Any]) -> Any:
    try:
        if isinstance(source, dict):
            return msgspec.convert(source, shape)
        return msgspec.json.decode(source, type=shape)
    except msgspec.ValidationError:
        pass
    try:
        return msgspec.convert(_as_go_reads(source if isinstance(source, dict) else msgspec.json.decode(source)), shape)
    except msgspec.ValidationError as error:
        raise DecodeError(_explain(str(error))) from None


def _as_go_reads(value: Any, key: object = "") -> Any:
    """Null is a field's zero value to an API server, and `yes` is true to kubectl."""
    keep_null = key in _TEXT_COLLECTIONS
    if isinstance(value, dict):
        return {name: _as_go_reads(item, name) for name, item in value.items() if keep_null or item is not None}
    if isinstance(value, list):
        return [_as_go_reads(item) for item in value if keep_null or item is not None]
    if key in _BOOLEAN_FIELDS and isinstance(value, str):
        return _YAML_BOOLEANS.get(value.lower(), value)
    return "" if value is None else value


def _explain(problem: str) -> str:
    problem = re.sub(r" - at (`key` in )?`\$\.?(.*)`", r" at \2", problem)
    problem = problem.replace("Object missing required field", "missing field").replace(" | null", "")
    for name, word in {"str": "text", "array": "a list", "object": "a mapping", "bool": "true or false"}.items():
        problem = problem.replace(f"`{name}`", word)
    problem = re.sub(r"`(int|float)`", "a number", problem)
    if re.match(r"Expected text, got (true|a number)", problem):
        problem += "; put the value in quotes"
    return problem[0].lower() + problem[1:]


def _common(kind: Kind, meta: wire.Meta | wire.LabelledMeta, default_namespace: str) -> Fields:
    if not (name := meta.name or meta.generate_name):
        raise DecodeError("missing field `name` at metadata")
    namespace = intern(meta.namespace or default_namespace) if kind.namespaced else ""
    owners = meta.owner_references
    owner = next((owner for owner in owners if owner.controller), None) or (owners[0] if owners else None)
    return {
        "kind": kind.name,
        "name": name,
        "namespace": namespace,
        "uid": meta.uid,
        "created": meta.creation_timestamp,
        "deleting": meta.deletion_timestamp,
        "release": intern(meta.release),
        "owner": owner
        and Ref(intern(owner.api_version.rpartition("/")[0]), intern(owner.kind), namespace, intern(owner.name)),
    }


def _role(item: wire.Role, common: Fields) -> Fields:
    selectors = item.aggregation_rule.cluster_role_selectors if common["kind"] == "ClusterRole" else ()
    return {
        "rules": tuple(
            objects.PolicyRule(rule.verbs, rule.api_groups, rule.resources, rule.resource_names)
            for rule in item.rules or ()
            if rule.resources  # rules for URLs give nothing on resources
        ),
        "labels": item.metadata.labels,
        "aggregates": tuple(_requirements(selector) for selector in selectors),
    }


def _requirements(selector: wire.Selector) -> tuple[objects.Requirement, ...]:
    return (
        *(objects.Requirement(key, "In", (value,)) for key, value in sorted(selector.match_labels.items())),
        *(objects.Requirement(term.key, term.operator, term.values) for term in selector.match_expressions),
    )


def _binding(item: wire.Binding, common: Fields) -> Fields:
    namespace, role = common["namespace"], item.role_ref
    allowed = ("Role", "ClusterRole") if namespace else ("ClusterRole",)
    if role.kind not in allowed:
        raise DecodeError(f"roleRef.kind is {role.kind!r}; it must be {' or '.join(allowed)}")
    return {
        "role": Ref(kinds.RBAC_GROUP, role.kind, namespace if role.kind == "Role" else "", role.name),
        "subjects": tuple(dict.fromkeys(_subject(subject, namespace) for subject in item.subjects)),
    }


def _subject(subject: wire.Named, binding_namespace: str) -> Ref:
    if subject.kind == "ServiceAccount":
        if not (namespace := subject.namespace or binding_namespace):
            raise DecodeError(f"the ServiceAccount subject {subject.name!r} needs a namespace")
        return Ref("", "ServiceAccount", namespace, subject.name)
    if subject.kind not in ("User", "Group"):
        raise DecodeError(f"a subject's kind is {subject.kind!r}; it must be ServiceAccount, User or Group")
    if subject.kind == "User" and (account := _ACCOUNT_USER.fullmatch(subject.name)):
        return Ref("", "ServiceAccount", account[1], account[2])
    return Ref("", subject.kind, "", subject.name)


def _labels(item: wire.LabelledObject, common: Fields) -> Fields:
    return {"labels": {intern(key): intern(value) for key, value in item.metadata.labels.items()}}


def _pod_maker(spec: wire.PodSpec, generated: tuple[wire.PodClaim, ...] = ()) -> Fields:
    fields: Fields = {"account": intern(spec.service_account_name or spec.service_account or "default")}
    if claims := spec.resource_claims + generated:
        fields["claims"] = tuple(filter(None, (claim.resource_claim_name for claim in claims)))
        fields["claim_templates"] = tuple(filter(None, (claim.resource_claim_template_name for claim in claims)))
    return fields


def _pod(item: wire.Pod, common: Fields) -> Fields:
    return _pod_maker(item.spec, item.status.resource_claim_statuses) | {
        "node": intern(item.spec.node_name),
        "phase": intern(item.status.phase),
        "qos": intern(item.status.qos_class),
    }


def _workload(item: wire.Workload, common: Fields) -> Fields:
    spec = (item.spec.job_template.spec if item.spec.job_template else item.spec).template.spec
    containers = spec.init_containers + spec.containers
    variables = (variable for container in containers for variable in container.env)
    folders = (_PLUGIN_FOLDER.search(volume.host_path.path) for volume in spec.volumes)
    return _pod_maker(spec) | {
        "driver_variables": tuple(sorted({str(v.value) for v in variables if v.name == "DRIVER_NAME" and v.value})),
        "plugin_folders": tuple(sorted({folder[1] for folder in folders if folder})),
        "kubelet_plugin": any("kubelet/plugins" in volume.host_path.path for volume in spec.volumes),
        "csi": any(_CSI_SIDECAR.search(f"{container.name} {container.image}") for container in containers),
    }


def _requests(spec: wire.ClaimSpec) -> tuple[objects.DeviceRequest, ...]:
    requests = []
    for request in spec.devices.requests or ():
        exact = request.exactly or request
        classes = (choice.device_class_name for choice in (exact, *request.first_available))
        requests.append(objects.DeviceRequest(request.name, tuple(filter(None, classes)), exact.admin_access))
    return tuple(requests)


def _claim(item: wire.Claim, common: Fields) -> Fields:
    allocation = item.status.allocation
    return {
        "requests": _requests(item.spec),
        "allocated": allocation is not None,
        "devices": tuple(
            objects.AllocatedDevice(intern(r.driver), r.pool, r.device, r.request, bool(r.admin_access), r.share_id)
            for r in (allocation.devices.results if allocation else ())
        ),
        "reserved_for": tuple(
            objects.Consumer(user.resource, user.name, user.uid) for user in item.status.reserved_for
        ),
    }


def _claim_template(item: wire.ClaimTemplate, common: Fields) -> Fields:
    return {"requests": _requests(item.spec.spec)}


def _slice(item: wire.Slice, common: Fields) -> Fields:
    spec = item.spec
    return {
        "driver": intern(spec.driver),
        "node": spec.node_name,
        "pool": spec.pool.name,
        "generation": spec.pool.generation,
        "slice_count": spec.pool.resource_slice_count,
        "devices": tuple(objects.Device(intern(device.name)) for device in spec.devices or ()),
    }


def _device_class(item: wire.DeviceClass, common: Fields) -> Fields:
    matches = (match for selector in item.spec.selectors for match in _SELECTED_DRIVER.findall(selector.cel.expression))
    return {"drivers": tuple(sorted({left or right for left, right in matches}))}


class Reader(NamedTuple):
    shape: type[wire.Wire]
    record: type[objects.Record]
    reduce: Callable[[Any, Fields], Fields] = lambda item, common: {}


READERS: dict[Kind, Reader] = {
    **dict.fromkeys((kinds.ROLES, kinds.CLUSTER_ROLES), Reader(wire.Role, objects.Role, _role)),
    **dict.fromkeys(
        (kinds.ROLE_BINDINGS, kinds.CLUSTER_ROLE_BINDINGS), Reader(wire.Binding, objects.Binding, _binding)
    ),
    **dict.fromkeys(kinds.WORKLOADS, Reader(wire.Workload, objects.Workload, _workload)),
    kinds.NAMESPACES: Reader(wire.LabelledObject, objects.Namespace, _labels),
    kinds.NODES: Reader(wire.LabelledObject, objects.Node, _labels),
    kinds.SERVICE_ACCOUNTS: Reader(wire.Object, objects.Record),
    kinds.PODS: Reader(wire.Pod, objects.Pod, _pod),
    kinds.CLAIMS: Reader(wire.Claim, objects.Claim, _claim),
    kinds.CLAIM_TEMPLATES: Reader(wire.ClaimTemplate, objects.ClaimTemplate, _claim_template),
    kinds.SLICES: Reader(wire.Slice, objects.Slice, _slice),
    kinds.DEVICE_CLASSES: Reader(wire.DeviceClass, objects.DeviceClass, _device_class),
}
