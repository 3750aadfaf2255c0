"""Snapshots into Postgres, against a `scan` of the same server."""

import secrets
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

from benchmarks.measure import Cost, cost_of, print_costs, verdict
from tests.support.commands import CLAIMWATCH, Installation
from tests.support.control_plane import collection_path
from tests.support.services import postgres


def change_a_hundredth(plane, counts):
    """Pods are made anew, claims get new device status, and nodes a new label."""
    mark = secrets.token_hex(4)

    def some(kind, path):
        listed = plane.call("GET", f"{path}?limit={max(counts[kind] // 100, 1)}")
        return [item | {"kind": kind, "apiVersion": listed["apiVersion"]} for item in listed["items"]]

    def change(item):
        path = f"{collection_path(item)}/{item['metadata']['name']}"
        if item["kind"] == "Node":
            plane.call("PATCH", path, {"metadata": {"labels": {"round": mark}}})
        elif item["kind"] == "ResourceClaim":
            device = {
                name: item["status"]["allocation"]["devices"]["results"][0][name]
                for name in ("driver", "pool", "device")
            }
            plane.call("PATCH", f"{path}/status", {"status": {"devices": [device | {"data": {"round": mark}}]}})
        elif "resourceClaims" not in item["spec"]:
            plane.call("DELETE", f"{path}?gracePeriodSeconds=0")
            fresh = {name: value for name, value in item["metadata"].items() if name not in ("uid", "resourceVersion")}
            plane.call("POST", collection_path(item), item | {"metadata": fresh})

    paths = {"Pod": "/api/v1/pods", "Node": "/api/v1/nodes", "ResourceClaim": "/apis/resource.k8s.io/v1/resourceclaims"}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(change, (item for kind, path in paths.items() for item in some(kind, path))))


def measure(plane, rounds):
    kubeconfig, runs = str(plane.kubeconfig()), defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres(durable=True) as url,
        psycopg.connect(url, autocommit=True) as database,
    ):
        portal = Installation(Path(folder), CLAIMWATCH_DATABASE_URL=url)
        portal.run("migrate")

        def last_scan(column):
            return database.execute(f"SELECT {column} FROM claims_scan ORDER BY id DESC LIMIT 1").fetchone()[0]

        def size():
            database.execute("VACUUM FULL")
            return database.execute("SELECT pg_database_size(current_database())").fetchone()[0]

        for _ in range(rounds):
            portal.run("cluster", "add", slug := secrets.token_hex(4), "--kubeconfig", kubeconfig)
            snapshot, empty = [*CLAIMWATCH, "snapshot", slug], size()
            runs["scan"].append(cost_of([*CLAIMWATCH, "scan", "--kubeconfig", kubeconfig, "--fail-on", "never"]))
            runs["first snapshot"].append(cost_of(snapshot, portal.env))
            first, rows = size() - empty, last_scan("versions_written")
            runs["snapshot, unchanged"].append(cost_of(snapshot, portal.env))
            unchanged = last_scan("versions_written")
            change_a_hundredth(plane, last_scan("object_counts"))
            runs["snapshot, 1% changed"].append(cost_of(snapshot, portal.env))
            changed = last_scan("versions_written")
    print_costs(costs := {name: Cost(*map(min, zip(*some, strict=True))) for name, some in runs.items()})
    scan, initial, _, later = costs.values()
    verdict("first snapshot / scan, time", initial.seconds / scan.seconds, at_most=2)
    verdict("with 1% changed / scan, time", later.seconds / scan.seconds, at_most=1.3)
    verdict("versions written when unchanged", unchanged, at_most=0)
    print(f"  The first wrote {rows:,} versions and {first / 1e6:.1f} MB; 1% changed wrote {changed:,}.")
