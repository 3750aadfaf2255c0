"""Whether a policy guards anything: what it can match, and what becomes of what it refuses."""

from collections.abc import Iterator
from enum import StrEnum

from audit.admission.court import Court
from audit.admission.matching import Matcher, is_exempt
from audit.admission.protocol import Summary, Trial
from audit.wording import listing
from claims import kinds
from claims.catalogue import Resource
from claims.policies import OPERATIONS, Match, ResourceRule
from claims.refs import Ref, subject_named
from claims.state import ClusterState


class State(StrEnum):
    ENFORCED = "enforced"
    WARNS = "warns"
    UNBOUND = "unbound"
    INERT = "inert"
    UNKNOWN = "unknown"  # it or its bindings could not be read


def state_of(trial: Trial, state: ClusterState, inert: bool) -> State:
    bindings = [bound.binding for bound in trial.bindings if bound.binding]
    if trial.policy.unreadable:
        return State.UNKNOWN
    if inert:
        return State.INERT
    if any(binding.denies for binding in bindings):
        return State.ENFORCED
    unread = (b for b in state.policy_bindings if b.unreadable and b.spec.policy_name in ("", trial.policy.name))
    if any(unread) or state.coverage[kinds.POLICY_BINDINGS].refused:
        return State.UNKNOWN
    return State.WARNS if bindings else State.UNBOUND


def describe(rule: ResourceRule) -> str:
    """As in "CREATE and UPDATE of deployments (apps/v1)"."""
    operations = "Every operation" if "*" in rule.operations else listing(rule.operations)
    versions = [f"{group}/{version}".lstrip("/") for group in rule.api_groups for version in rule.api_versions]
    named = f" named {listing(rule.resource_names)}" if rule.resource_names else ""
    scope = "" if rule.scope == "*" else f", {rule.scope.lower()} only"
    return f"{operations} of {listing(rule.resources, most=12)}{named} ({', '.join(versions)}{scope})"


def why_inert(court: Court, trial: Trial, summary: Summary) -> tuple[str, list[str]]:
    """A sentence and its evidence, or nothing if the policy may match."""
    match, state = trial.policy.spec.match_constraints, court.state
    if trial.policy.unreadable:
        return "", []
    if all(court.catalogue.knows(group) for rule in match.resource_rules for group in rule.api_groups):
        if not _matches_any(court, Match(match.match_policy, match.resource_rules)):
            where = "by default in Kubernetes 1.34 and later" if state.from_manifests else "by this cluster"
            named = sorted({name for rule in match.resource_rules for name in _named_by(rule)})
            if any(
                is_exempt(one) and one.plural in rule.resources
                for rule in match.resource_rules
                for one in court.catalogue
            ):
                return f"It matches only {listing(named)}, which no policy is asked about.", ["exempt: everything"]
            return f"It matches only {listing(named)}, not served {where}.", [f"not-served: {name}" for name in named]
        if not _matches_any(court, match):
            return "Its exclusions cover all that it matches.", ["excluded: everything"]
        narrowed = [bound.binding.spec.match_resources for bound in trial.bindings if bound.binding]
        if narrowed and not any(_matches_any(court, match, one) for one in narrowed):
            return "Its bindings select nothing that it matches.", ["bindings: match nothing"]
    accounts = [subject_named(name) for name in summary.usernames or ()]
    if accounts and all(_is_missing(account, state) for account in accounts):
        names, verb = listing(account.path for account in accounts), "does" if len(accounts) == 1 else "do"
        fate = f"{verb} not exist" if state.complete(kinds.SERVICE_ACCOUNTS) else "the input does not create"
        return f"It applies only to the service account {names}, which {fate}.", [
            f"no-account: {a.path}" for a in accounts
        ]
    return "", []


def _named_by(rule: ResourceRule) -> Iterator[str]:
    for group in rule.api_groups:
        for version in rule.api_versions:
            yield from (f"{group}/{version} {resource}".lstrip("/") for resource in rule.resources)


def _matches_any(court: Court, match: Match, narrowed: Match | None = None) -> bool:
    groups = {group for rule in match.resource_rules for group in rule.api_groups}
    resources: list[Resource] = [one for one in court.catalogue if one.group in groups or "*" in groups]
    requests = (
        court.request(r, one, below) for r in resources for below in ("", *r.subresources) for one in OPERATIONS
    )
    return any(Matcher(match, request).possible and Matcher(narrowed, request).possible for request in requests)


def _is_missing(account: Ref, state: ClusterState) -> bool:
    if account.kind != "ServiceAccount" or state.get(account):
        return False
    if not state.from_manifests:
        return state.complete(kinds.SERVICE_ACCOUNTS)
    if account.name == "default" or account in state.account_users:
        return False
    # Part of a cluster speaks only for a namespace whose accounts it creates.
    beside = any(namespace == account.namespace for namespace, _ in state.records[kinds.SERVICE_ACCOUNTS])
    return state.complete(kinds.SERVICE_ACCOUNTS) or (beside and account.namespace != "kube-system")
