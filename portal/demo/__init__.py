"""A made-up cluster to look at. It enters through the same reader and import as anyone's manifests."""

from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from audit.defaults import defaults
from claims.errors import InputError
from claims.kinds import KINDS
from claims.models import Cluster
from claims.sources.files import read_files
from claims.state import Enforcement, ServerInfo
from portal.snapshots import import_state

SLUG = "demo"
FOLDER = Path(__file__).parent

# Days ago, and the manifests that the cluster held then.
HISTORY = (
    (9, ("tenants.yaml", "drivers.yaml", "controllers.yaml", "since_fixed.yaml")),
    (2, ("tenants.yaml", "drivers.yaml", "controllers.yaml")),
    (0, ("tenants.yaml", "drivers.yaml", "controllers.yaml", "recent.yaml")),
)


def load_demo() -> None:
    if existing := Cluster.objects.filter(slug=SLUG).first():
        if not existing.demo:
            raise InputError(f"a cluster of yours is called {SLUG!r}, so the demo has no room; start without --demo")
        if existing.scans.count() >= len(HISTORY):
            return
        existing.delete()  # its loading was interrupted
    now = timezone.now()
    for days_ago, files in HISTORY:
        state = read_files([str(FOLDER / file) for file in files], complete=True)
        # What a real API server would have added: its version and its default bindings.
        state.server = ServerInfo(defaults().version, Enforcement.OFF)
        for binding in defaults().bindings:
            state.add(KINDS[binding.kind], [binding])
        state.locations.clear()
        import_state(SLUG, state, now - timedelta(days=days_ago), demo=True)
