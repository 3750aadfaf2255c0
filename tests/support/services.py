"""A real Postgres and a real Redis on loopback."""

import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import redis

from tests.support.processes import free_port, running, wait_for
from tests.support.programs import IS_ROOT, require


@contextmanager
def postgres():
    """Yields the URL of an empty database."""
    initdb, server = require("initdb"), require("postgres")
    with tempfile.TemporaryDirectory(prefix="claimwatch-postgres-") as name:
        folder, port = Path(name), free_port()
        as_user = {"user": "nobody", "cwd": folder} if IS_ROOT else {}
        if IS_ROOT:
            shutil.chown(folder, "nobody")
        setup = [initdb, "-D", folder / "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **as_user)
        command = [server, "-D", folder / "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with running(command, folder / "log", stop=signal.SIGINT, **as_user):
            url = f"postgres://test@127.0.0.1:{port}/postgres"
            wait_for(lambda: psycopg.connect(url).close() is None, "Postgres")
            yield url


@contextmanager
def redis_server():
    server = require("redis-server")
    with tempfile.TemporaryDirectory(prefix="claimwatch-redis-") as name:
        port = free_port()
        with running([server, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", name], Path(name, "log")):
            url = f"redis://127.0.0.1:{port}/0"
            wait_for(lambda: redis.Redis.from_url(url).ping(), "Redis")
            yield url
