"""What a library's pod policies add to a live scan, in bare transfers of the cluster's lists."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from benchmarks import busy_cluster
from benchmarks.measure import best_of
from tests.support import manifests as m
from tests.support.commands import CLAIMWATCH, as_json
from tests.support.control_plane import BUILT_IN_KINDS, control_plane
from tests.support.processes import wait_for

LIBRARY = Path(__file__).parents[2] / "shared" / "corpus" / "vap-library.yaml"
PODS_PER_WORKLOAD = 10


def distinct(item, number):
    """Each workload or each pod differs in every field of a container that the policies read."""
    holder = item["spec"].get("template", item) if "spec" in item else {}
    for container in holder.get("spec", {}).get("containers", ()):
        container["env"] = [*container.get("env", ()), {"name": "INSTANCE", "value": str(number)}]
        container["resources"] = {"requests": {"memory": f"{200_000 + number}Ki"}, "limits": {"memory": "512Mi"}}
        container["securityContext"] = {"runAsUser": 1000 + number, "capabilities": {"add": [f"CAP_{number}"]}}
    return item


def measure(library, nodes, rounds, *, alike):
    definition, *policies, settings = library
    policies = [
        p
        for p in policies
        if any("pods" in rule["resources"] for rule in p["spec"]["matchConstraints"]["resourceRules"])
    ]
    reference = {"paramRef": {"name": settings["metadata"]["name"], "parameterNotFoundAction": "Deny"}}
    objects, workloads = [], 0
    for number, item in enumerate(busy_cluster.contents(nodes, PODS_PER_WORKLOAD)):
        workloads += item["kind"] == "Deployment"
        objects.append(distinct(item, workloads if alike else number))
    with control_plane() as plane:
        print(f"Filling the server with {len(objects):,} objects", file=sys.stderr)
        plane.create(*busy_cluster.namespaces(nodes), definition)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(plane.create, objects))
        wait_for(lambda: plane.create(settings) or True, "the parameters' kind")
        kubeconfig, paths = str(plane.kubeconfig()), [kind.list_path("v1") for kind in BUILT_IN_KINDS]
        bare = [sys.executable, str(Path(__file__).with_name("bare_gets.py")), kubeconfig, *paths]
        scan = [*CLAIMWATCH, "scan", "--kubeconfig", kubeconfig, "--fail-on", "never", "--format", "json"]
        before = best_of(rounds, {"bare": bare, "scan": scan})
        for policy in policies:
            plane.create(*m.bound(policy, "Audit", **reference if "paramKind" in policy["spec"] else {}))
        after = best_of(rounds, {"bare": bare, "scan": scan})
        report = as_json("scan", "--kubeconfig", kubeconfig)
    transfer = min(before["bare"].seconds, after["bare"].seconds)
    without, with_them = before["scan"].seconds, after["scan"].seconds
    added, goal = (with_them - without) / transfer, 1 if alike else 5
    checked, violations = (sum(policy[name] for policy in report["policies"]) for name in ("checked", "violations"))
    print(f"{nodes * busy_cluster.PODS_PER_NODE:,} pods in {workloads:,} workloads{'' if alike else ', no two alike'}")
    print(f"  {len(policies)} policies, {checked:,} verdicts, {violations:,} violations")
    print(f"  bare GETs {transfer:.2f} s, scan {without:.2f} s, with policies {with_them:.2f} s")
    print(f"  transfers added: {added:.2f}   goal: at most {goal}, {'met' if added <= goal else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=LIBRARY, help="a definition, policies, and their parameters")
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not options.library.is_file():
        print(f"Skipped: {options.library} is missing; pass --library", file=sys.stderr)
        return
    print(f"Best of {options.rounds}, on {os.cpu_count()} cores")
    for alike in (True, False):
        measure(list(yaml.safe_load_all(options.library.read_text())), options.nodes, options.rounds, alike=alike)


if __name__ == "__main__":
    main()
