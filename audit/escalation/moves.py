"""What a role lets its holder do to act as someone else."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from audit.grants import WRITE_VERBS
from audit.rbac import RoleRule, group_matches, name_matches, resource_matches, verb_matches
from claims import kinds
from claims.kinds import Kind
from claims.objects import PolicyRule


class Way(StrEnum):
    CREATE = "create-workload"
    CHANGE = "change-workload"
    EXEC = "exec"
    TOKEN = "token"
    IMPERSONATE = "impersonate"
    BIND = "bind"
    ESCALATE = "escalate"


class Among(StrEnum):
    """Whom a move reaches, in the namespace where it is allowed."""

    ACCOUNTS = "accounts"  # any that exists
    NAMED_ACCOUNTS = "named accounts"  # any that a binding names, even if it does not exist
    NEIGHBOURS = "neighbours"  # any account, if there is a workload of the kind to point at it
    RUNNING = "running"  # those that pods run under
    USERS = "users"
    GROUPS = "groups"
    ROLES = "roles"


class Probe(NamedTuple):
    way: Way
    among: Among
    verb: str
    group: str
    resource: str
    action: str  # the words before the identity that it reaches
    kind: Kind | None = None


class Move(NamedTuple):
    probe: Probe
    entry: RoleRule

    @property
    def names(self) -> tuple[str, ...]:
        return (
            () if self.probe.way is Way.CREATE or name_matches(self.entry.rule, "") else self.entry.rule.resource_names
        )


# A Job's template cannot be changed.
_CHANGEABLE = [kind for kind in kinds.WORKLOADS if kind is not kinds.JOBS]

# Of two that reach the same accounts, the earlier is reported.
_PROBES = [
    *(
        Probe(Way.CREATE, Among.ACCOUNTS, "create", kind.group, kind.plural, f"create a {kind.name} under", kind)
        for kind in (kinds.PODS, *kinds.WORKLOADS)
    ),
    Probe(Way.TOKEN, Among.ACCOUNTS, "create", "", "serviceaccounts/token", "mint a token of"),
    Probe(Way.IMPERSONATE, Among.NAMED_ACCOUNTS, "impersonate", "", "serviceaccounts", "impersonate"),
    Probe(Way.IMPERSONATE, Among.USERS, "impersonate", "", "users", "impersonate"),
    Probe(Way.EXEC, Among.RUNNING, "create", "", "pods/exec", "exec into a pod of"),
    Probe(Way.EXEC, Among.RUNNING, "get", "", "pods/exec", "exec, over a WebSocket, into a pod of"),
    *(
        Probe(Way.CHANGE, Among.NEIGHBOURS, verb, kind.group, kind.plural, f"change a {kind.name} to run under", kind)
        for kind in _CHANGEABLE
        for verb in WRITE_VERBS
    ),
    *(Probe(Way.CHANGE, Among.RUNNING, verb, "", "pods", "change the image of a pod of") for verb in WRITE_VERBS),
    *(
        Probe(Way.CHANGE, Among.RUNNING, verb, "", "pods/ephemeralcontainers", "add a container to a pod of")
        for verb in WRITE_VERBS
    ),
]
IMPERSONATE_GROUP = Probe(Way.IMPERSONATE, Among.GROUPS, "impersonate", "", "groups", "impersonate")
_GROUPS = frozenset({"*", *(probe.group for probe in _PROBES)})


def moves_of(rules: Sequence[RoleRule]) -> list[Move]:
    """Without those that another move already covers."""
    rules = [entry for entry in rules if not _GROUPS.isdisjoint(entry.rule.api_groups)]
    moves, unlimited = [], set[tuple[Among, Kind | None]]()
    for move in _allowed(rules):
        among = move.probe.among
        reach = among, move.probe.kind if among is Among.NEIGHBOURS else None
        within_accounts = among in (Among.NEIGHBOURS, Among.RUNNING) and (Among.ACCOUNTS, None) in unlimited
        if reach not in unlimited and not within_accounts:
            moves.append(move)
            unlimited.update([] if move.names else [reach])
    return moves


def _allowed(rules: Sequence[RoleRule]) -> Iterator[Move]:
    for probe in _PROBES:
        for entry in rules:
            rule = entry.rule
            if not (verb_matches(rule, probe.verb) and resource_matches(rule, probe.resource)):
                continue
            nameless = probe.way is Way.CREATE and not (name_matches(rule, "") or _can_apply(rules, probe, rule))
            # Every role that reads everything has `get` on exec.
            only_reads = probe.verb == "get" and probe.resource not in rule.resources
            if group_matches(rule, probe.group) and not nameless and not only_reads:
                yield Move(probe, entry)


def _can_apply(rules: Sequence[RoleRule], probe: Probe, creating: PolicyRule) -> bool:
    """A plain creation is authorised without a name. Server-side apply creates by name, and needs `patch` too."""
    return any(
        verb_matches(rule, "patch") and any(name_matches(rule, name) for name in creating.resource_names)
        for rule, _ in rules
        if group_matches(rule, probe.group) and resource_matches(rule, probe.resource)
    )
