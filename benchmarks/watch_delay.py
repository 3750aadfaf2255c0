"""How long after a write on a real API server its event can be read from `claimwatch up`."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from pathlib import Path

from tests.support import manifests as m
from tests.support.commands import Installation
from tests.support.control_plane import control_plane
from tests.support.processes import free_port, wait_for

GOAL_SECONDS = 2
BURST = 2000


def main() -> None:
    with control_plane(aggregate=False) as plane, tempfile.TemporaryDirectory() as folder:
        portal, port = Installation(Path(folder), KUBECONFIG=plane.kubeconfig()), free_port()
        with portal.start("up", "--port", port, "--no-browser"):
            api = portal.api(port)
            wait_for(lambda: api("clusters/test/timeline/").json()["watched_until"], "the watcher")

            def delay(name: str) -> float:
                started = time.perf_counter()
                plane.create(m.claim(name, "default"))
                wait_for(lambda: api(f"clusters/test/claims/?q={name}").json()["results"], name)
                return time.perf_counter() - started

            quiet = max(delay(f"quiet-{number}-x") for number in range(20))
            with ThreadPoolExecutor(8) as pool:
                burst = [pool.submit(plane.create, m.claim(f"burst-{number}", "default")) for number in range(BURST)]
                busy = [delay(f"busy-{number}-x") for number in takewhile(lambda _: not burst[-1].done(), count())]
            busy.append(delay("after-the-burst"))
    print(f"Longest of 20 single claims{quiet:>17.2f} s")
    print(f"Longest of {len(busy)} during a burst of {BURST:,}{max(busy):>7.2f} s")
    print(f"Goal: under {GOAL_SECONDS} s")


if __name__ == "__main__":
    main()
