"""Child processes on loopback that end with the block that started them."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

_handed_out = set()
# A port is free again until its server binds it, so each test process keeps to its own.
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))


def free_port():
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _handed_out and port // 2 % _WORKERS == _WORKER:
            _handed_out.add(port)
            return port


def wait_for(check, what, seconds=60):
    """The first true result of `check`. Until then it may fail to connect."""
    started, last = time.monotonic(), None
    while (waited := time.monotonic() - started) < seconds:
        try:
            if last := check():
                return last
        except Exception as error:
            last = error
        time.sleep(min(0.1 + waited / 10, 1))  # asking costs the server time too
    raise TimeoutError(f"gave up waiting for {what}; last result: {last!r}")


@contextmanager
def running(command, log, *, stop=signal.SIGTERM, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(
            [str(part) for part in command], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        yield process
    except TimeoutError as error:
        error.add_note(f"{log.name} ends:\n{log.read_text(errors='replace')[-1500:]}")
        raise
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()
