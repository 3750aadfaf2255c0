import json

import pytest

from claims.sources.dump import encode_dump
from tests.support import manifests as m
from tests.support.commands import found, matrix, run, scan, state_of

BROKEN = [*m.plugin(m.STATUS), m.workload("Deployment")]
FEW = m.bound(m.policy("few", m.DEPLOYMENTS, "object.spec.replicas <= 5"))


@pytest.fixture
def overlay(tmp_path):
    def write(*objects):
        (tmp_path / "chart.json").write_text(json.dumps(objects))
        return f"--overlay={tmp_path / 'chart.json'}"

    return write


def test_scan_and_matrix_mark_what_it_adds_and_removes(overlay):
    flag = overlay(m.role("plugin", m.rule("resourceclaims/status", "patch"), m.any_node()))
    table = run("scan", "-", flag, stdin=json.dumps(BROKEN)).stdout
    assert "+ added" in table
    assert "- removed  status-grant-incomplete on ServiceAccount dra/plugin" in table
    marks = {grant["capability"]: grant["overlay"] for grant in matrix(BROKEN, flag)["grants"]}
    assert marks == {"claim-status": "narrowed", "device-status": "added"}
    flag = overlay(m.binding("plugin", "plugin"))
    assert [grant["capability"] for grant in matrix(BROKEN, flag)["removed_grants"]] == ["claim-status"]
    for output in ("table", "csv"):
        assert "removed" in run("matrix", "-", flag, f"--format={output}", stdin=json.dumps(BROKEN)).stdout


def test_a_stored_aggregated_role_follows_its_lender(overlay):
    lender = m.meta(m.role("lender", m.SLICES, labels={"a": "b"}), uid="1")
    total = m.meta(m.role("sum", m.SLICES, aggregates=[{"matchLabels": {"a": "b"}}]), uid="2")
    cluster = [lender, total, m.binding("sum", "sum", m.user("dev"))]
    result = matrix(cluster, overlay(m.role("lender", m.STATUS, labels={"a": "b"})))
    assert [[g["capability"] for g in result[part]] for part in ("grants", "removed_grants")] == [
        ["claim-status"],
        ["slices"],
    ]


def test_every_command_takes_it(overlay, tmp_path):
    (tmp_path / "few.json").write_text(json.dumps(FEW))
    flag, source = overlay(*FEW, m.scaled("big", 6), *m.plugin(m.SLICES), m.workload("DaemonSet")), json.dumps(BROKEN)
    assert run("policy", "test", f"--policy={tmp_path / 'few.json'}", "-", flag, stdin=source).exit_code == 1
    assert '"few"' in run("policy", "export", "-", flag, stdin=source).stdout
    assert "dra:plugin" in run("policy", "guards", "-", flag, stdin=source).stdout
    assert "No account needs a fix" in run("fix", "-", flag, stdin=source).stdout


def test_its_object_takes_the_place_of_a_namesake_for_policies(overlay):
    report = scan([*FEW, m.scaled("a", 6), m.scaled("b", 6)], overlay(m.scaled("a", 5)))
    assert found(report) == {("policy-violation", "b")}
    assert [finding["object"]["name"] for finding in report["removed_findings"]] == ["a"]


def test_it_lies_over_a_dump_and_is_never_one(overlay, tmp_path):
    dump = encode_dump(state_of(BROKEN))
    result = run("scan", "-", overlay(m.role("plugin", m.STATUS, m.any_node(m.GPU))), stdin=dump)
    assert (result.exit_code, "removes 1" in result.stdout) == (0, True)
    (tmp_path / "dump.json").write_bytes(dump)
    refused = run("scan", "-", f"--overlay={tmp_path / 'dump.json'}", stdin=dump)
    assert (refused.exit_code, "this is a dump" in refused.stderr) == (2, True)
    assert run("scan", "-", "--overlay=-", stdin=dump).exit_code == 2


def test_a_changed_role_reference_is_said_to_be_refused(overlay):
    result = run("scan", "-", overlay(m.binding("plugin", "view", m.account())), stdin=json.dumps(BROKEN))
    assert "its roleRef changes" in result.stderr


def test_what_it_adds_is_shown_among_more_findings_than_the_table_holds(overlay):
    many = [m.role("old", m.STATUS), m.binding("old", "old", *(m.account(f"a-{n}") for n in range(30)))]
    table = run("scan", "-", overlay(m.binding("new", "old", m.account("zz"))), stdin=json.dumps(many)).stdout
    assert ("dra/zz  + added" in table, "and 6 more" in table) == (True, True)
