"""`scan` of kubectl's dumps, against `json.load` of the JSON one."""

import subprocess
import sys

from benchmarks.measure import best_of, print_costs, verdict
from tests.support.commands import CLAIMWATCH
from tests.support.control_plane import ALL_KINDS


def measure(plane, rounds):
    dumps = {form: plane.folder / f"dump.{form}" for form in ("json", "yaml")}
    for form, path in dumps.items():
        if not path.exists():
            with path.open("wb") as file:
                subprocess.run(plane.kubectl_command("get", ALL_KINDS, "-A", "-o", form), stdout=file, check=True)
    commands = {
        "json.load": [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", str(dumps["json"])]
    }
    for form, path in dumps.items():
        name = f"scan of the {form.upper()}, {path.stat().st_size / 1e6:.0f} MB"
        commands[name] = [*CLAIMWATCH, "scan", str(path), "--complete", "--fail-on", "never"]
    print_costs(costs := best_of(rounds, commands))
    load, of_json, of_yaml = costs.values()
    verdict("scan of JSON / json.load, time", of_json.seconds / load.seconds, at_most=1)
    verdict("scan of JSON / json.load, memory", of_json.mib / load.mib, at_most=1)
    verdict("scan of YAML / json.load, time", of_yaml.seconds / load.seconds, at_most=5)
