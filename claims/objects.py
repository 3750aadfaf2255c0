"""Slim records: the fields of each kind that an audit needs, and nothing that could be secret.

Dumps and the database hold these as JSON. Add a field with a default; never rename or remove one.
"""

from datetime import datetime

import msgspec

from claims.kinds import KINDS
from claims.refs import Ref

ADMIN_ACCESS_LABEL = "resource.kubernetes.io/admin-access"


class Part(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Record(Part, frozen=True, kw_only=True):
    kind: str
    name: str
    namespace: str = ""
    uid: str = ""  # empty in a manifest that no API server has stored
    created: datetime | None = None
    deleting: datetime | None = None
    release: str = ""  # the Helm release, or the app.kubernetes.io/instance label
    owner: Ref | None = None

    @property
    def ref(self) -> Ref:
        return Ref(KINDS[self.kind].group, self.kind, self.namespace, self.name)


class PolicyRule(Part, frozen=True):
    verbs: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()


class Requirement(Part, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        match self.operator:
            case "In":
                return labels.get(self.key) in self.values
            case "NotIn":
                return labels.get(self.key) not in self.values
            case "Exists":
                return self.key in labels
            case "DoesNotExist":
                return self.key not in labels
        return False


class Role(Record, frozen=True, kw_only=True):
    rules: tuple[PolicyRule, ...] = ()
    labels: dict[str, str] = {}
    # Label selectors: a ClusterRole that meets every requirement of one of them lends its rules.
    aggregates: tuple[tuple[Requirement, ...], ...] = ()


class Binding(Record, frozen=True, kw_only=True):
    role: Ref
    subjects: tuple[Ref, ...] = ()


class Namespace(Record, frozen=True, kw_only=True):
    labels: dict[str, str] = {}

    @property
    def allows_admin_access(self) -> bool:
        return self.labels.get(ADMIN_ACCESS_LABEL) == "true"


class Node(Record, frozen=True, kw_only=True):
    labels: dict[str, str] = {}


class PodMaker(Record, frozen=True, kw_only=True):
    """What a pod and a workload's template have in common."""

    account: str = "default"
    claims: tuple[str, ...] = ()
    claim_templates: tuple[str, ...] = ()

    @property
    def account_ref(self) -> Ref:
        return Ref("", "ServiceAccount", self.namespace, self.account)


class Workload(PodMaker, frozen=True, kw_only=True):
    driver_variables: tuple[str, ...] = ()  # values of DRIVER_NAME
    plugin_folders: tuple[str, ...] = ()  # host folders under the kubelet's plugins/
    kubelet_plugin: bool = False  # it mounts that folder, or one in it
    csi: bool = False  # storage drivers use the same variable and folder as DRA drivers


class Pod(PodMaker, frozen=True, kw_only=True):
    node: str = ""
    phase: str = ""
    qos: str = ""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class DeviceRequest(Part, frozen=True):
    name: str
    device_classes: tuple[str, ...] = ()
    admin_access: bool = False


class AllocatedDevice(Part, frozen=True):
    driver: str
    pool: str
    device: str
    request: str = ""
    admin_access: bool = False
    share_id: str = ""


class Consumer(Part, frozen=True):
    resource: str
    name: str
    uid: str = ""


class ClaimTemplate(Record, frozen=True, kw_only=True):
    requests: tuple[DeviceRequest, ...] = ()

    @property
    def admin_access(self) -> bool:
        return any(request.admin_access for request in self.requests)


class Claim(ClaimTemplate, frozen=True, kw_only=True):
    allocated: bool = False
    devices: tuple[AllocatedDevice, ...] = ()
    reserved_for: tuple[Consumer, ...] = ()


class Device(Part, frozen=True):
    name: str


class Slice(Record, frozen=True, kw_only=True):
    driver: str = ""
    node: str = ""
    pool: str = ""
    generation: int = 0
    slice_count: int = 0
    devices: tuple[Device, ...] = ()


class DeviceClass(Record, frozen=True, kw_only=True):
    drivers: tuple[str, ...] = ()  # those that its selectors name
