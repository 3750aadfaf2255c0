"""Time and memory of a whole `scan`, with ten times the bindings, subjects, claims or findings."""

import json
import tempfile
from pathlib import Path

from benchmarks.measure import best_of, verdict
from tests.support import manifests as m
from tests.support.commands import CLAIMWATCH

SMALL = 2000


def bindings(number):
    """One group with every right, in ever more namespaces."""
    yield from m.plugin(m.STATUS, m.own_node(m.GPU), m.SLICES)
    for n in range(number):
        yield m.binding("support", "cluster-admin", m.group("support"), namespace=f"team-{n}")


def subjects(number):
    yield m.role("driver", m.STATUS, m.any_node(m.GPU))
    for n in range(number):
        yield m.binding(f"driver-{n}", "driver", m.account(f"driver-{n}", f"team-{n % 100}"))


def claims(number):
    for n in range(number):
        node, team = f"node-{n // 8}", f"team-{n % 100}"
        yield from (m.node(node), m.resource_slice(node, node=node, devices=8)) if n % 8 == 0 else ()
        yield m.allocated(m.claim(f"job-{n}", team), f"gpu-{n % 8}", pool=node, reserved_for=[f"job-{n}"])
        yield m.meta(m.pod(f"job-{n}", team, nodeName=node, phase="Running", **m.using(f"job-{n}")), uid=f"uid-job-{n}")


def findings(number):
    yield m.role("unmigrated", m.STATUS)
    for n in range(number):
        yield m.binding(f"old-{n}", "unmigrated", m.account(f"old-{n}", f"team-{n % 100}"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for make in (bindings, subjects, claims, findings):
            commands = {}
            for number in (1, SMALL, 10 * SMALL):
                (path := Path(folder, f"{number}.json")).write_text(json.dumps(list(make(number))))
                commands[number] = [*CLAIMWATCH, "scan", str(path), "--complete", "--format=json", "--fail-on=never"]
            start_up, small, large = best_of(3, commands).values()
            print(
                f"{make.__name__}: {SMALL:,} in {small.seconds:.2f} s and {small.mib:.0f} MiB, "
                f"{10 * SMALL:,} in {large.seconds:.2f} s and {large.mib:.0f} MiB"
            )
            for what, least, less, more in zip(("time", "memory"), start_up, small, large, strict=True):
                verdict(f"{what}, without start-up", (more - least) / (less - least), at_most=12)


if __name__ == "__main__":
    main()
