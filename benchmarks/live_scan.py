"""`scan` on a real API server, against the bare requests and against kubectl: `make bench`."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from benchmarks import busy_cluster
from benchmarks.bare_gets import fetch_all
from benchmarks.measure import best_of
from tests.support.commands import CLAIMWATCH
from tests.support.control_plane import ALL_KINDS, BUILT_IN_KINDS, control_plane


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with control_plane() as plane:
        objects = list(busy_cluster.contents(options.nodes))
        print(f"Filling the server with {len(objects):,} objects", file=sys.stderr)
        plane.create(*busy_cluster.namespaces(options.nodes))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(plane.create, objects))
        kubeconfig, paths = str(plane.kubeconfig()), [kind.list_path("v1") for kind in BUILT_IN_KINDS]
        (chart := plane.folder / "chart.yaml").write_text(yaml.safe_dump_all(busy_cluster.driver_chart()))
        megabytes = fetch_all(kubeconfig, paths) / 1e6
        commands = {
            "bare paged GETs": [sys.executable, str(Path(__file__).with_name("bare_gets.py")), kubeconfig, *paths],
            "claimwatch scan": [*CLAIMWATCH, "scan", "--kubeconfig", kubeconfig, "--fail-on", "never"],
            "kubectl get -A -o json": plane.kubectl_command("get", ALL_KINDS, "-A", "-o", "json"),
            "scan of one chart": [*CLAIMWATCH, "scan", str(chart)],
        }
        costs = best_of(options.rounds, commands)
    pods = options.nodes * busy_cluster.PODS_PER_NODE
    print(f"{options.nodes:,} nodes, {pods:,} pods, {megabytes:.0f} MB")
    print(f"Best of {options.rounds}, on {os.cpu_count()} cores\n")
    for name, cost in costs.items():
        print(f"{name:<24}{cost.seconds:7.2f} s{cost.mib:7.0f} MiB")
    floor, scan, kubectl, one_chart = costs.values()
    print()
    for what, figure, goal, met in (
        ("scan / bare GETs, time", ratio := scan.seconds / floor.seconds, "at most 1.5", ratio <= 1.5),
        ("kubectl / scan, time", ratio := kubectl.seconds / scan.seconds, "at least 6", ratio >= 6),
        ("kubectl / scan, memory", ratio := kubectl.mib / scan.mib, "at least 10", ratio >= 10),
        ("one chart, seconds", one_chart.seconds, "under 0.5", one_chart.seconds < 0.5),
    ):
        print(f"{what:<24}{figure:7.2f}   goal: {goal}, {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
