"""Opens a command's SOURCE: files, or the live cluster."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime

from audit.admission.session import Admission
from audit.facts import Confirm
from audit.rbac import Rbac
from audit.wording import listing
from claims.errors import InputError
from claims.kinds import Kind
from claims.sources.files import read_files
from claims.state import ClusterState
from portal.cli import console

EXIT_FINDINGS = 1
EXIT_INCOMPLETE = 3


@contextmanager
def live(
    kubeconfig: str | None, context: str | None, admission: Admission | None = None, wanted: Sequence[Kind] = ()
) -> Iterator[tuple[ClusterState, Confirm]]:
    # The Kubernetes client takes longer to import than a chart takes to scan.
    from claims.sources.api import Api
    from claims.sources.kubeconfig import find_target
    from claims.sources.lister import Lister
    from claims.sources.live import read_cluster

    with Api(find_target(kubeconfig, context)) as api, console.progress() as progress:
        yield read_cluster(api, progress, admission.begin if admission else None, wanted), Lister(api)


@contextmanager
def opened(
    paths: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    namespace: str,
    complete: bool,
    now: datetime | None,
    admission: Admission | None = None,
    wanted: Sequence[Kind] = (),
) -> Iterator[tuple[ClusterState, Confirm | None]]:
    """The source's state, and for a live cluster the means to look again. `wanted` narrows what it lists."""
    if paths and (kubeconfig or context):
        raise InputError("give either files or --kubeconfig and --context, not both")
    if not paths and namespace != "default":
        console.note("warning: -n is for objects in files; a live scan always covers the whole cluster")
    with ExitStack() as stack:
        # Reading makes many objects and no cycles, so the collector would only search them again and again.
        gc.disable()
        stack.callback(gc.enable)
        if paths:
            progress = stack.enter_context(console.progress())
            state, confirm = read_files(paths, namespace=namespace, complete=complete, progress=progress), None
        else:
            state, confirm = stack.enter_context(live(kubeconfig, context, admission, wanted))
        state.taken_at = now or state.taken_at
        yield state, confirm


def warn_of_missing_roles(state: ClusterState, rbac: Rbac) -> None:
    if state.from_manifests and (missing := sorted(rbac.missing_roles)):
        console.note(f"warning: bound but not in the files, so taken to give nothing: {listing(map(str, missing))}")


def exit_if_incomplete(state: ClusterState, needless: Sequence[Kind] = ()) -> None:
    if set(state.refused).difference(needless):
        console.note(f"claimwatch: incomplete: could not list {listing((kind.name for kind in state.refused), most=8)}")
        sys.exit(EXIT_INCOMPLETE)


def read_once(*paths: str | None) -> None:
    if paths.count("-") > 1:
        raise InputError("standard input can be read only once")
