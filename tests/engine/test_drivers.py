import pytest

from tests.support import manifests as m
from tests.support.commands import matrix
from tests.support.manifests import GPU, SLICES

RELEASE = {"app.kubernetes.io/instance": "gpu"}
IN_RELEASE = m.service_account(labels=RELEASE)

CASES = {
    "resourceNames": (m.plugin(m.STATUS, m.own_node(GPU)), [GPU], ["resource-names"]),
    "DRIVER_NAME": ([*m.plugin(SLICES), m.workload("DaemonSet", env={"DRIVER_NAME": GPU})], [GPU], ["variable"]),
    "a plugin folder": (
        [*m.plugin(SLICES), m.workload("DaemonSet", host_path=f"/var/lib/kubelet/plugins/{GPU}/")],
        [GPU],
        ["host-path"],
    ),
    "the release's one driver": ([*m.plugin(SLICES), IN_RELEASE, m.device_class(labels=RELEASE)], [GPU], ["release"]),
    "the grant outweighs the variable": (
        [*m.plugin(m.STATUS, m.own_node(GPU)), m.workload("DaemonSet", env={"DRIVER_NAME": "old.example.com"})],
        [GPU],
        ["resource-names", "variable"],
    ),
    "a release with two drivers": (
        [*m.plugin(SLICES), IN_RELEASE, m.device_class(labels=RELEASE), m.device_class("b.example", labels=RELEASE)],
        [],
        [],
    ),
    "a class of another release": ([*m.plugin(SLICES), IN_RELEASE, m.device_class()], [], []),
    "the plugins folder itself": (
        [*m.plugin(SLICES), m.workload("DaemonSet", host_path="/var/lib/kubelet/plugins")],
        [],
        [],
    ),
    "a storage plugin's folder": (
        [*m.plugin(m.EVERYTHING), m.workload("DaemonSet", host_path="/var/lib/kubelet/plugins/ebs.csi.aws.com")],
        [],
        [],
    ),
    "an operator in the driver's release": (
        [*m.plugin(m.EVERYTHING), IN_RELEASE, m.device_class(labels=RELEASE), m.workload("Deployment")],
        [],
        [],
    ),
    "an agent that shares the driver's Argo CD application": (
        [*m.plugin(m.EVERYTHING), IN_RELEASE, m.device_class(labels=RELEASE), m.workload("DaemonSet")],
        [],
        [],
    ),
    "a kubelet plugin with wildcard rights": (
        [
            *m.plugin(m.EVERYTHING),
            m.device_class(labels=RELEASE),
            m.workload("DaemonSet", labels=RELEASE, host_path="/var/lib/kubelet/plugins"),
        ],
        [GPU],
        ["release"],
    ),
    "a namespace owner's database": (
        [*m.plugin(m.EVERYTHING, namespace="dra"), m.workload("Deployment", env={"DRIVER_NAME": "postgres"})],
        [],
        [],
    ),
    "a database driver": (
        [
            *m.plugin(m.rule("namespaces", "patch", group="")),
            m.workload("Deployment", env={"DRIVER_NAME": "org.postgresql.Driver"}),
        ],
        [],
        [],
    ),
}


@pytest.mark.parametrize(("objects", "drivers", "sources"), CASES.values(), ids=CASES)
def test_an_account_is_tied_to_a_driver_only_on_evidence(objects, drivers, sources):
    (subject,) = matrix(objects)["subjects"]
    assert subject["drivers"] == drivers
    assert [clue["source"] for clue in subject["driver_evidence"]] == sources


def test_the_old_service_account_field_names_the_account():
    daemon_set = m.workload("DaemonSet")
    spec = daemon_set["spec"]["template"]["spec"]
    spec["serviceAccount"] = spec.pop("serviceAccountName")
    (subject,) = matrix([*m.plugin(SLICES), daemon_set])["subjects"]
    assert [workload["kind"] for workload in subject["workloads"]] == ["DaemonSet"]
