"""Who can act as whom. "Every account of a namespace" is one node, so the edges grow with the bindings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

from audit.defaults import CLUSTER_ADMIN, defaults
from audit.escalation.moves import IMPERSONATE_GROUP, Among, Move, Way, moves_of
from audit.grants import WRITE_VERBS
from audit.rbac import Permission, Rbac, name_matches
from audit.subjects import MASTERS, implicit_groups
from claims import kinds
from claims.kinds import RBAC_GROUP, Kind
from claims.objects import Pod, Workload
from claims.refs import ACCOUNTS_OF, Ref, account_ref
from claims.state import ClusterState, Coverage


class Crowd(NamedTuple):
    among: Among
    namespace: str = "*"
    kind: Kind | None = None


class Gained(NamedTuple):
    """A role that a subject can give itself, in one namespace or in all."""

    role: Ref
    namespace: str


Node = Ref | Crowd | Gained
Right = tuple[Permission, str]  # with the resource that it was asked about


class Edge(NamedTuple):
    to: Node
    way: Way | None = None  # None for membership, which is no step
    action: str = ""
    rights: tuple[Right, ...] = ()  # empty for what a gained role allows


class Graph:
    def __init__(self, state: ClusterState, rbac: Rbac) -> None:
        self._state, self._rbac = state, rbac
        self._moves: dict[Ref, list[Move]] = {}
        self.edges: dict[Node, list[Edge]] = {}
        self._direct = self._from_bindings()
        waiting: list[Node] = list(rbac.subjects)
        while waiting:
            if (node := waiting.pop()) not in self.edges:
                self.edges[node] = list(self._edges_of(node))
                waiting += (edge.to for edge in self.edges[node])

    def _edges_of(self, node: Node) -> Iterator[Edge]:
        if isinstance(node, Crowd):
            yield from map(Edge, self._members(node))
        elif isinstance(node, Gained):
            for move in self._moves_of(node.role):
                yield from (Edge(to, move.probe.way, move.probe.action) for to in self._reached(move, node.namespace))
        elif not self._rbac.is_cluster_admin(node):  # there is nothing left for one to gain
            yield from self._direct.get(node, ())
            yield from self._impersonating_groups(node)
            yield from self._binding(node)
            yield from self._escalating(node)
            yield from map(Edge, implicit_groups(node))

    def _moves_of(self, role: Ref) -> list[Move]:
        if role not in self._moves:
            self._moves[role] = moves_of(self._rbac.rules_of(role))
        return self._moves[role]

    def _from_bindings(self) -> dict[Ref, list[Edge]]:
        edges: dict[Ref, list[Edge]] = defaultdict(list)
        for binding in self._rbac.bindings:
            for move in self._moves_of(binding.role):
                probe, reached = move.probe, list(self._reached(move, binding.namespace or "*"))
                for subject in binding.subjects:
                    rights = ((Permission(subject, binding.ref, binding.role, *move.entry), probe.resource),)
                    edges[subject] += (Edge(to, probe.way, probe.action, rights) for to in reached)
                    edges[subject] += self._with_new_account(subject, move, rights[0])
        return edges

    def _reached(self, move: Move, namespace: str) -> Iterator[Node]:
        probe, state = move.probe, self._state
        if probe.among is Among.USERS:
            users: list[Node] = [Ref("", "User", "", name) for name in move.names]
            yield from (users or [Crowd(Among.USERS)]) if namespace == "*" else ()
        elif not move.names:
            yield Crowd(probe.among, namespace, probe.kind if probe.among is Among.NEIGHBOURS else None)
        elif probe.among is Among.NEIGHBOURS:
            assert probe.kind
            yield from (Crowd(Among.ACCOUNTS, place) for place, _ in self._called(probe.kind, namespace, move.names))
        elif probe.among is Among.RUNNING:
            pods = (state.pod(*key) for key in self._called(kinds.PODS, namespace, move.names))
            yield from (pod.account_ref for pod in pods if pod and _has_token(pod))
        else:
            named = [one for one in self._accounts[namespace] if one.name in move.names]
            # One that no binding names still holds what its groups do.
            named += [account_ref(namespace, name) for name in move.names if namespace != "*"]
            yield from (one for one in named if probe.among is Among.NAMED_ACCOUNTS or one not in self._absent)

    def _called(self, kind: Kind, namespace: str, names: Iterable[str]) -> list[tuple[str, str]]:
        records = self._state.records[kind]
        if namespace == "*":
            return sorted(key for key in records if key[1] in names)
        return [(namespace, name) for name in names if (namespace, name) in records]

    def _members(self, crowd: Crowd) -> Iterable[Node]:
        among, namespace = crowd.among, crowd.namespace
        match among:
            case Among.USERS | Among.GROUPS:
                kind = "User" if among is Among.USERS else "Group"
                return [subject for subject in (MASTERS, *self._bound, *self._assumed) if subject.kind == kind]
            case Among.ROLES:
                return [Gained(role, role.namespace) for role in self._roles[namespace]]
            case Among.RUNNING:
                return self._running[namespace]
            case Among.NEIGHBOURS:
                assert crowd.kind
                places = self._having[crowd.kind]
                return [
                    Crowd(Among.ACCOUNTS, one) for one in (sorted(places) if namespace == "*" else places & {namespace})
                ]
        # The account `default` is always there, and holds what its namespace's group does.
        accounts = [*self._accounts[namespace], account_ref(namespace.replace("*", "default"), "default")]
        # A cluster-wide right reaches these in any cluster, which says nothing about the files.
        accounts += [subject for subject in self._assumed if subject.namespace == namespace]
        return [one for one in accounts if among is Among.NAMED_ACCOUNTS or one not in self._absent]

    def _with_new_account(self, subject: Ref, move: Move, right: Right) -> Iterator[Edge]:
        """A binding that names an account which does not exist is there for whoever creates it."""
        if move.probe.among is Among.ACCOUNTS and not move.names and self._absent:
            for other, namespace in self._beside(right[0], subject, "create", "", "serviceaccounts"):
                rights = (right, (other, "serviceaccounts"))
                action = f"create the missing account and {move.probe.action}"
                yield from (Edge(one, move.probe.way, action, rights) for one in self._absent_in[namespace])

    def _beside(
        self, first: Permission, subject: Ref, verb: str, group: str, resource: str, name: str = ""
    ) -> Iterator[tuple[Permission, str]]:
        """The subject's rights to make this request where `first` holds too, and where both do."""
        for other in self._rbac.permissions_in(subject, verb, group, resource, first.namespace):
            if name_matches(other.rule, name):
                yield other, other.namespace if first.namespace == "*" else first.namespace

    def _impersonating_groups(self, subject: Ref) -> Iterator[Edge]:
        """The server takes a group only beside a user."""
        probe = IMPERSONATE_GROUP
        for permission in self._rbac.permissions_in(subject, probe.verb, "", probe.resource, ""):
            as_someone = [
                *((one, "users") for one in self._rbac.permissions_in(subject, probe.verb, "", "users", "")),
                *(
                    (one, "serviceaccounts")
                    for one in self._rbac.permissions(subject, probe.verb, "", "serviceaccounts")
                ),
            ]
            groups: list[Node] = [Ref("", "Group", "", name) for name in permission.rule.resource_names]
            for group in (groups or [Crowd(Among.GROUPS)]) if as_someone else ():
                yield Edge(group, probe.way, probe.action, ((permission, probe.resource), as_someone[0]))

    def _binding(self, subject: Ref) -> Iterator[Edge]:
        for kind in (kinds.CLUSTER_ROLES, kinds.ROLES):
            for bind in self._rbac.permissions(subject, "bind", RBAC_GROUP, kind.plural):
                for bindings in kinds.BINDINGS:
                    for create, namespace in self._beside(bind, subject, "create", RBAC_GROUP, bindings.plural):
                        if bindings.namespaced or (namespace == "*" and not kind.namespaced):
                            rights = ((bind, kind.plural), (create, bindings.plural))
                            roles = self._bindable(kind, bind.rule.resource_names, namespace, bindings.namespaced)
                            yield from (Edge(role, Way.BIND, "bind itself to", rights) for role in roles)
                            yield from self._writing_a_role(subject, rights, namespace) if kind.namespaced else ()

    def _writing_a_role(self, subject: Ref, binding: tuple[Right, ...], namespace: str) -> Iterator[Edge]:
        allowing = (
            self._rbac.permissions_in(subject, v, RBAC_GROUP, "roles", namespace) for v in ("escalate", "create")
        )
        both = [next((one for one in some if name_matches(one.rule, "")), None) for some in allowing]
        if namespace != "*" and None not in both:
            rights = (*binding, *((permission, "roles") for permission in both if permission))
            yield Edge(
                Gained(CLUSTER_ADMIN, namespace), Way.BIND, "write and bind a Role that allows as much as", rights
            )

    def _bindable(self, kind: Kind, names: tuple[str, ...], namespace: str, by_role_binding: bool) -> list[Node]:
        if kind is kinds.ROLES and not names:
            return [Crowd(Among.ROLES, namespace)]
        if kind is kinds.ROLES:
            return [Gained(role, role.namespace) for role in self._roles[namespace] if role.name in names]
        roles = [Ref(RBAC_GROUP, kind.name, "", name) for name in names] or [CLUSTER_ADMIN]
        # A RoleBinding in each namespace is still none for the cluster.
        places = self._namespaces if by_role_binding and namespace == "*" else [namespace]
        return [Gained(role, place) for role in roles for place in places]

    def _escalating(self, subject: Ref) -> Iterator[Edge]:
        rbac = self._rbac
        if not any(rbac.permissions(subject, "escalate", RBAC_GROUP, one) for one in ("roles", "clusterroles")):
            return
        for held in rbac.bindings_of(subject):
            role, resource = held.role, kinds.KINDS[held.role.kind].plural
            escalate, *edits = (
                [
                    p
                    for p in rbac.permissions_in(subject, verb, RBAC_GROUP, resource, role.namespace)
                    if name_matches(p.rule, role.name)
                ]
                for verb in ("escalate", *WRITE_VERBS)
            )
            for both in product(escalate, chain(*edits)):
                rights = tuple((permission, resource) for permission in both)
                action = f"edit a {role.kind} that it holds to allow as much as"
                yield Edge(Gained(CLUSTER_ADMIN, held.namespace or "*"), Way.ESCALATE, action, rights)

    @cached_property
    def _bound(self) -> list[Ref]:
        """With an account for each namespace whose group is bound."""
        groups = (one.name for one in self._rbac.subjects if one.kind == "Group" and one.name.startswith(ACCOUNTS_OF))
        return [*self._rbac.subjects, *(account_ref(name.removeprefix(ACCOUNTS_OF), "default") for name in groups)]

    @cached_property
    def _assumed(self) -> list[Ref]:
        bindings = defaults().bindings if self._state.from_manifests else ()
        return sorted({subject for binding in bindings for subject in binding.subjects})

    @cached_property
    def _accounts(self) -> dict[str, list[Ref]]:
        return _by_namespace(subject for subject in self._bound if subject.kind == "ServiceAccount")

    @cached_property
    def _absent(self) -> set[Ref]:
        """A namespace in which no account at all is listed, not even `default`, says nothing."""
        state = self._state
        listed = state.records[kinds.SERVICE_ACCOUNTS]
        places = {place for place, _ in listed} if state.coverage[kinds.SERVICE_ACCOUNTS] is Coverage.COLLECTED else ()
        unlisted = (one for one in self._accounts["*"] if one.namespace in places and not state.get(one))
        return {one for one in unlisted if one.name != "default" and one not in state.account_users}

    @cached_property
    def _absent_in(self) -> dict[str, list[Ref]]:
        return _by_namespace(sorted(self._absent))

    @cached_property
    def _running(self) -> dict[str, list[Ref]]:
        """A workload stands for its pods, which come and go. Only a Job's are gone for good."""
        state = self._state
        makers = [kind for kind in kinds.WORKLOADS if kind not in (kinds.JOBS, kinds.REPLICA_SETS)]
        workloads = state.all(Workload, *(makers if state.records[kinds.PODS] else kinds.WORKLOADS))
        pods = filter(_has_token, state.all(Pod, kinds.PODS))
        used = {(one.namespace, one.account) for some in (workloads, pods) for one in some}
        return _by_namespace(account_ref(*key) for key in sorted(used))

    @cached_property
    def _having(self) -> dict[Kind, set[str]]:
        return {kind: {place for place, _ in self._state.records[kind]} for kind in kinds.WORKLOADS}

    @cached_property
    def _roles(self) -> dict[str, list[Ref]]:
        return _by_namespace(sorted(role for role in self._rbac.roles if role.namespace))

    @cached_property
    def _namespaces(self) -> list[str]:
        listed = {name for _, name in self._state.records[kinds.NAMESPACES]}
        return sorted({"default", *listed, *self._accounts} - {"*"})


def _has_token(pod: Pod) -> bool:
    return not pod.finished and not (pod.owner and pod.owner.kind == "Node")


def _by_namespace(refs: Iterable[Ref]) -> dict[str, list[Ref]]:
    """And all of them under `*`."""
    found = defaultdict(list)
    for ref in refs:
        found[ref.namespace].append(ref)
        found["*"].append(ref)
    return found
