"""A real Postgres, Redis, Prometheus and SMTP server on loopback."""

import email.policy
import json
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psycopg
import redis
import urllib3
from aiosmtpd.controller import Controller

from tests.support.processes import free_port, running, wait_for
from tests.support.programs import IS_ROOT, require


class Server:
    """It can be stopped, and started again on the same port and data."""

    def __init__(self, url, launch, answers):
        self.url, self._launch, self._answers, self._running = url, launch, answers, ExitStack()

    def start(self):
        self._running.enter_context(self._launch())
        wait_for(self._answers, self.url)

    def stop(self):
        self._running.close()

    def __enter__(self):
        try:
            self.start()
        except TimeoutError:
            self.stop()
            raise
        return self

    def __exit__(self, *error):
        self.stop()


@contextmanager
def postgres_server(*, durable=False):
    initdb, server = require("initdb"), require("postgres")
    with tempfile.TemporaryDirectory(prefix="claimwatch-postgres-") as name:
        folder, port = Path(name), free_port()
        as_user = {"user": "nobody", "cwd": folder} if IS_ROOT else {}
        if IS_ROOT:
            shutil.chown(folder, "nobody")
        setup = [initdb, "-D", folder / "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **as_user)
        command = [server, "-D", folder / "data", "-h", "127.0.0.1", "-p", port, "-k", "", *["-F"] * (not durable)]
        url = f"postgres://test@127.0.0.1:{port}/postgres"
        launch = partial(running, command, folder / "log", stop=signal.SIGINT, **as_user)
        with Server(url, launch, lambda: psycopg.connect(url).close() is None) as started:
            yield started


@contextmanager
def postgres(*, durable=False):
    """Yields the URL of an empty database."""
    with postgres_server(durable=durable) as server:
        yield server.url


@contextmanager
def redis_process(password=""):
    with tempfile.TemporaryDirectory(prefix="claimwatch-redis-") as name:
        port = free_port()
        url, flags = f"redis://:{password}@127.0.0.1:{port}/0", ["--save", "", "--dir", name, "--requirepass", password]
        launch = partial(
            running, [require("redis-server"), "--bind", "127.0.0.1", "--port", port, *flags], Path(name, "log")
        )
        with Server(url, launch, lambda: redis.Redis.from_url(url).ping()) as started:
            yield started


@contextmanager
def redis_server(password=""):
    with redis_process(password) as server:
        yield server.url


@contextmanager
def prometheus(*scrape_configs, rule_files=()):
    """Yields the URL of a Prometheus that scrapes and evaluates twice a second."""
    server = require("prometheus")
    with tempfile.TemporaryDirectory(prefix="claimwatch-prometheus-") as name:
        folder, address = Path(name), f"127.0.0.1:{free_port()}"
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "scrape_configs": list(scrape_configs),
            "rule_files": list(map(str, rule_files)),
        }
        (folder / "config.yml").write_text(json.dumps(config))
        flags = [f"--config.file={folder / 'config.yml'}", f"--storage.tsdb.path={folder / 'data'}"]
        with running([server, *flags, f"--web.listen-address={address}"], folder / "log", stop=signal.SIGKILL):
            wait_for(
                lambda: urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200, "Prometheus"
            )
            yield f"http://{address}"


class MailServer:
    """A real SMTP server that can be stopped and started again. `refusing` maps an address to its answer."""

    def __init__(self, **options):
        self.port, self.received, self.refusing, self._options = free_port(), [], {}, options
        self.url = f"smtp://127.0.0.1:{self.port}"

    def __enter__(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, **self._options)
        self._controller.start()
        return self

    def __exit__(self, *error):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos += [address] * (address not in self.refusing)
        return self.refusing.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.delivered_to = envelope.rcpt_tos
        self.received.append(message)
        return "250 OK"
