"""What `claimwatch up` runs in place of gunicorn, beat and a worker: threads of one process."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.db import connection

from claims.errors import InputError
from portal import jobs

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_SCANS_AT_ONCE = 4


def bind_server(port: int) -> ThreadedWSGIServer:
    try:
        server = ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler)
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    server.set_app(get_wsgi_application())
    return server


def start_jobs() -> None:
    slots = threading.Semaphore(_SCANS_AT_ONCE)
    waiting: set[int] = set()

    def scan(cluster_id: int) -> None:
        with slots:
            waiting.discard(cluster_id)
            _survive(partial(jobs.scan_if_due, cluster_id))

    def dispatch(cluster_id: int) -> None:
        if cluster_id not in waiting:
            waiting.add(cluster_id)
            threading.Thread(target=scan, args=[cluster_id], daemon=True).start()

    def keep_ticking() -> None:
        while True:
            _survive(partial(jobs.tick, dispatch))
            time.sleep(_TICK_SECONDS)

    threading.Thread(target=keep_ticking, daemon=True).start()


def _survive(job: Callable[[], None]) -> None:
    try:
        job()
    except Exception:
        logger.exception("A job failed; it will run again")
    finally:
        connection.close()
