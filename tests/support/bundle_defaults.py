"""Rewrites the bundled roles and resources from a new control plane: `python -m tests.support.bundle_defaults`."""

import msgspec

from audit.defaults import BUNDLE
from claims import catalogue, kinds
from claims.objects import Binding, Role
from claims.sources.api import Api
from claims.sources.cluster_objects import ClusterObjects
from claims.sources.kubeconfig import find_target
from claims.sources.lister import Lister
from claims.sources.live import read_cluster
from tests.support.control_plane import control_plane


def bundle_text():
    # Without the controller manager, aggregated roles stay as they are declared.
    with control_plane(aggregate=False) as plane, Api(find_target(str(plane.kubeconfig()))) as api:
        state = read_cluster(api)

    def lines(records):
        manifests = (msgspec.structs.replace(record, uid="", created=None) for record in records)
        return ",\n".join(msgspec.json.encode(record).decode() for record in sorted(manifests, key=lambda r: r.ref))

    roles = lines(state.all(Role, kinds.CLUSTER_ROLES, kinds.ROLES))
    bindings = lines(state.all(Binding, kinds.CLUSTER_ROLE_BINDINGS, kinds.ROLE_BINDINGS))
    return f'{{"version": "{state.server.version}",\n"roles": [\n{roles}\n],\n"bindings": [\n{bindings}\n]}}\n'


def catalogue_text(plane):
    with Api(find_target(str(plane.kubeconfig()))) as api:
        served = ClusterObjects(Lister(api)).catalogue(["*"])
    return "[\n" + ",\n".join(msgspec.json.encode(resource).decode() for resource in served) + "\n]\n"


if __name__ == "__main__":
    BUNDLE.write_text(bundle_text())
    with control_plane(aggregate=False) as started:
        catalogue.BUNDLE.write_text(catalogue_text(started))
