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

REPLACED = {"Pod": "/api/v1/pods", "ResourceClaim": "/apis/resource.k8s.io/v1/resourceclaims"}


def replace_a_hundredth(plane, counts):
    """Pods and claims are deleted and made anew, as they are in a working cluster."""

    def replace(item):
        plane.call("DELETE", f"{collection_path(item)}/{item['metadata']['name']}?gracePeriodSeconds=0")
        fresh = {name: value for name, value in item["metadata"].items() if name not in ("uid", "resourceVersion")}
        plane.call("POST", collection_path(item), item | {"metadata": fresh})

    for kind, path in REPLACED.items():
        listed = plane.call("GET", f"{path}?limit={max(counts[kind] // 100, 1)}")
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    replace, (item | {"kind": kind, "apiVersion": listed["apiVersion"]} for item in listed["items"])
                )
            )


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
            replace_a_hundredth(plane, last_scan("object_counts"))
            runs["snapshot, 1% changed"].append(cost_of(snapshot, portal.env))
            changed = last_scan("versions_written")
    print_costs(costs := {name: Cost(*map(min, zip(*some, strict=True))) for name, some in runs.items()})
    scan, initial, _, later = costs.values()
    verdict("first snapshot / scan, time", initial.seconds / scan.seconds, at_most=2)
    verdict("with 1% changed / scan, time", later.seconds / scan.seconds, at_most=1.3)
    verdict("versions written when unchanged", unchanged, at_most=0)
    print(f"  The first wrote {rows:,} versions and {first / 1e6:.1f} MB; 1% changed wrote {changed:,}.")
