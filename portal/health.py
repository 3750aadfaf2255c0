"""/healthz and /readyz, answered before the Host check: a kubelet's probe names the pod's address."""

from collections.abc import Callable
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from django.http import HttpRequest, HttpResponse, JsonResponse

Handler = Callable[[HttpRequest], HttpResponse]


def heartbeat(**signal: object) -> None:
    """For the processes that have no port to be asked on."""
    if settings.HEARTBEAT_FILE:
        Path(settings.HEARTBEAT_FILE).touch()


def migrations_pending() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _readiness() -> str:
    try:
        return "migrations pending" if migrations_pending() else "ok"
    except DatabaseError:
        return "database unreachable"


def answer_probes(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path not in ("/healthz", "/readyz"):
            return get_response(request)
        status = _readiness() if request.path == "/readyz" else "ok"
        return JsonResponse({"status": status}, status=200 if status == "ok" else 503)

    return middleware
