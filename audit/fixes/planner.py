"""Works out the fixes, lays them over the state, and keeps those that prove right."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from audit.engine import Audit, run_audit
from audit.evidence_change import growth
from audit.findings import Finding
from audit.fixes import additions
from audit.fixes.corrections import corrected, role_to_correct
from audit.fixes.jobs import Job, Unfixable, Write, refused_from_1_36
from audit.grants import BINDING, DRIVER, Capability, Path
from audit.matrix import Matrix
from audit.rules import RULES, access, ineffective
from audit.wording import listing
from claims import kinds
from claims.objects import PolicyRule, Record, Role
from claims.refs import Ref
from claims.state import ClusterState

MISSING = (access.status_grant_incomplete.id, access.controller_own_node_only.id)
# For each rule that a corrected role answers, the subresources on which it is about that role.
_WRONG_ON = {
    ineffective.grant_ineffective.id: (DRIVER, BINDING),
    access.driver_grant_unscoped.id: (DRIVER,),
    access.node_driver_any_node.id: (DRIVER,),
    access.driver_can_bind.id: (BINDING,),
}
FIXABLE = (*MISSING, *_WRONG_ON)
OBSERVED = "writes in the audit log"
# A fix touches only roles and bindings, and never who may write slices, so only these rules can answer differently.
_ON_RBAC = [
    rule
    for rule in RULES.values()
    if set(kinds.RBAC) <= {*rule.needs, *rule.uses} and kinds.POLICIES not in (*rule.needs, *rule.uses)
]
_MOST_ROUNDS = 8

Writes = Mapping[Ref, Sequence[Write]]


@dataclass
class Remedy:
    """For one subject. What it is about is a rule's id, or `OBSERVED`."""

    job: Job
    answered: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)  # with the reason
    corrected: dict[Ref, Role] = field(default_factory=dict)
    added: list[Record] = field(default_factory=list)
    meant_to_bind: bool = False


@dataclass
class Fix:
    """Subjects that share a corrected role are one fix: a part of it has not been proved."""

    remedies: list[Remedy]

    @property
    def corrected(self) -> list[Role]:
        return list({ref: role for remedy in self.remedies for ref, role in remedy.corrected.items()}.values())

    @property
    def added(self) -> list[Record]:
        return [record for remedy in self.remedies for record in remedy.added]


def audit_rbac(state: ClusterState) -> Audit:
    """Policies play no part in a fix, so none is evaluated."""
    bare = state.with_records(())
    bare.records.update({kind: {} for kind in kinds.ADMISSION})
    return run_audit(bare, rules=_ON_RBAC)


def plan_fixes(audit: Audit, writes: Writes | None = None) -> list[Fix]:
    return _Planner(audit, writes or {}).fixes()


def _by_subject(audit: Audit) -> dict[Ref, dict[str, Finding]]:
    found: dict[Ref, dict[str, Finding]] = defaultdict(dict)
    for finding in audit.findings:
        if finding.rule in _ON_RBAC:
            found[finding.object][finding.rule.id] = finding
    return found


def _rights(matrix: Matrix, subject: Ref) -> set[tuple[str, str]]:
    holder = matrix.holders.get(subject)
    return {(grant.key, verb) for grant in holder.grants for verb in grant.verbs} if holder else set()


class _Planner:
    def __init__(self, audit: Audit, writes: Writes) -> None:
        self._state, self._matrix, self._writes = audit.state, audit.facts.matrix, writes
        self._findings = _by_subject(audit)
        self._wanted = {subject: [id for id in found if id in FIXABLE] for subject, found in self._findings.items()}
        for subject in writes:
            if self._refused(self._matrix, subject) and not set(MISSING) & set(self._wanted.get(subject, ())):
                self._wanted.setdefault(subject, []).append(OBSERVED)
        subjects = sorted(subject for subject, wanted in self._wanted.items() if wanted)
        self._jobs = {subject: Job.of(subject, self._matrix, writes.get(subject, ())) for subject in subjects}
        self._taken = {record.ref for record in self._state.all(Record, *kinds.RBAC)} if subjects else set()
        # What a proof has ruled out, and why.
        self._untouchable: dict[Ref, str] = {}
        self._no_corrections: dict[Ref, str] = {}
        self._nothing: dict[Ref, str] = {}

    def _refused(self, matrix: Matrix, subject: Ref) -> list[Write]:
        return refused_from_1_36(matrix.find(subject), self._writes.get(subject, ()))

    def fixes(self) -> list[Fix]:
        if refused := [kind.name for kind in (*kinds.RBAC, *kinds.WORKLOADS) if self._state.coverage[kind].refused]:
            self._nothing = dict.fromkeys(self._jobs, f"No fix can be proved: {listing(refused)} could not be listed.")
        for _ in range(_MOST_ROUNDS):
            remedies = {subject: self._correct(job) for subject, job in self._jobs.items()}
            if self._proved(remedies):
                return self._grouped(remedies)
        self._nothing = dict.fromkeys(self._jobs, "No fix could be proved: too many of these roles depend on others.")
        return self._grouped({subject: self._correct(job) for subject, job in self._jobs.items()})

    def _correct(self, job: Job) -> Remedy:
        remedy, subject = Remedy(job), job.subject
        if why := self._nothing.get(subject):
            remedy.left = dict.fromkeys(self._wanted[subject], why)
            return remedy
        faults: dict[Ref, dict[PolicyRule, set[str]]] = defaultdict(lambda: defaultdict(set))
        for rule_id in filter(_WRONG_ON.__contains__, self._wanted[subject]):
            try:
                paths = self._paths_to_correct(self._findings[subject][rule_id], job)
            except Unfixable as why_not:
                remedy.left[rule_id] = str(why_not)
                continue
            remedy.answered.append(rule_id)
            for path in paths:
                faults[path.role][path.rule].add(path.resource)
        on_binding = [ref for ref, rules in faults.items() if any(BINDING in wrong for wrong in rules.values())]
        is_driver = job.drivers or any(workload.kind == "DaemonSet" for workload in job.workloads)
        remedy.meant_to_bind = bool(on_binding) and (job.allocates or not is_driver)
        for ref, rules in faults.items():
            everywhere = any(b.role == ref and not b.namespace for b in self._matrix.rbac.bindings_of(subject))
            role = self._matrix.rbac.roles[ref]
            remedy.corrected[ref] = corrected(role, rules, job, may_bind=remedy.meant_to_bind and everywhere)
        return remedy

    def _paths_to_correct(self, finding: Finding, job: Job) -> list[Path]:
        if why := self._no_corrections.get(job.subject):
            raise Unfixable(why)
        if not job.status:
            raise Unfixable(
                "It may not write status at all, and nothing says whether it should. "
                "Allow the same verbs on resourceclaims/status, or remove the rule."
            )
        paths = [path for path in finding.paths if path.resource in _WRONG_ON[finding.rule.id]]
        for path in paths:
            role = role_to_correct(path, self._matrix)
            if why := self._untouchable.get(role.ref):
                raise Unfixable(why)
            corrected(role, {path.rule: {path.resource}}, job, may_bind=False)  # raises where the job is unknown
        return paths

    def _proved(self, remedies: dict[Ref, Remedy]) -> bool:
        """Completes each remedy with what is still missing. Where it says no, it has ruled something out."""
        roles = {ref: role for remedy in remedies.values() for ref, role in remedy.corrected.items()}
        halfway = audit_rbac(self._state.with_records(roles.values())) if roles else None
        if halfway and not self._harms_nobody(roles, remedies, halfway.facts.matrix):
            return False
        matrix, found = (halfway.facts.matrix, _by_subject(halfway)) if halfway else (self._matrix, self._findings)
        for subject, remedy in remedies.items():
            if subject not in self._nothing:
                self._add(remedy, matrix, [id for id in found.get(subject, ()) if id in MISSING])
        added = [record for remedy in remedies.values() for record in remedy.added]
        after = audit_rbac(self._state.with_records([*roles.values(), *added])) if added else halfway
        return not after or self._as_promised(remedies, after)

    def _harms_nobody(self, roles: dict[Ref, Role], remedies: dict[Ref, Remedy], after: Matrix) -> bool:
        ruled_out = len(self._untouchable)
        for ref, role in roles.items():
            others = (
                s
                for s in self._matrix.rbac.bound_to(ref)
                if s not in remedies or remedies[s].corrected.get(ref) != role
            )
            if changed := sorted(s for s in others if self._is_affected(s, ref, remedies, after)):
                self._untouchable[ref] = (
                    f"{ref} is not changed: that would also change what {listing(map(str, changed))} may do. "
                    "Bind each subject to a role of its own."
                )
        return len(self._untouchable) == ruled_out

    def _is_affected(self, subject: Ref, role: Ref, remedies: dict[Ref, Remedy], after: Matrix) -> bool:
        wants_it_otherwise = subject in remedies and role in remedies[subject].corrected
        return wants_it_otherwise or _rights(self._matrix, subject) != _rights(after, subject)

    def _add(self, remedy: Remedy, matrix: Matrix, missing: list[str]) -> None:
        job, holder = remedy.job, matrix.find(remedy.job.subject)
        refused = {write.part for write in self._refused(matrix, job.subject)}
        asked = [about for about in self._wanted[job.subject] if about not in _WRONG_ON]
        can_bind = holder and holder.holding(Capability.BINDING)
        binds = job.allocates or remedy.meant_to_bind
        try:
            if binds and (Capability.BINDING in refused or (not can_bind and (missing or remedy.meant_to_bind))):
                remedy.added += additions.for_binding(job, self._taken)
            if Capability.DEVICE_STATUS in refused or (
                (missing or "unknown" in refused) and (not binds or job.vouched_for or can_bind)
            ):
                remedy.added += additions.for_device_status(job, self._taken)
            remedy.answered += asked
        except Unfixable as why_not:
            remedy.added = []
            remedy.left |= dict.fromkeys(asked, str(why_not))
            if missing and not asked:  # a correction took away all that it had
                self._no_corrections[job.subject] = str(why_not)

    def _as_promised(self, remedies: dict[Ref, Remedy], after: Audit) -> bool:
        """Each finding that is answered has gone, none has come or grown, and no write that was seen is refused."""
        now, proved = _by_subject(after), True
        blamed: dict[Ref, list[Ref]] = defaultdict(list)
        for subject, remedy in remedies.items():
            for affected in {subject}.union(*map(self._matrix.rbac.bound_to, remedy.corrected)):
                blamed[affected] += [subject] if remedy.corrected or remedy.added else []
        for subject in sorted({*now, *remedies}):
            found, answered = now.get(subject, {}), remedies[subject].answered if subject in remedies else []
            wrong = [id for id, finding in found.items() if id in answered or self._is_new(finding)]
            changed = subject in remedies and (remedies[subject].corrected or remedies[subject].added)
            if (changed or OBSERVED in answered) and self._refused(after.facts.matrix, subject):
                newly = set(self._refused(after.facts.matrix, subject)) - set(self._refused(self._matrix, subject))
                wrong += [OBSERVED] if newly or OBSERVED in answered else []
            for culprit in (blamed[subject] or ([subject] if answered else [])) if wrong else ():
                proved = False
                why = _why_not(wrong)
                if remedies[culprit].corrected:
                    self._no_corrections.setdefault(culprit, why)
                else:
                    self._nothing[culprit] = why
        return proved

    def _is_new(self, finding: Finding) -> bool:
        old = self._findings.get(finding.object, {}).get(finding.rule.id)
        return not old or bool(growth(old.evidence, old.severity, finding.evidence, finding.severity))

    def _grouped(self, remedies: dict[Ref, Remedy]) -> list[Fix]:
        """Fixes that have no subject in common do not depend on each other, so each holds by itself."""
        group_of: dict[Ref, list[Ref]] = {}
        for subject, remedy in remedies.items():
            sharing = {subject}.union(*map(self._matrix.rbac.bound_to, remedy.corrected))
            joined = sorted({member for one in sharing for member in group_of.get(one, [one])})
            group_of.update(dict.fromkeys(joined, joined))
        groups = {group_of[subject][0]: group_of[subject] for subject in remedies}
        return [Fix([remedies[one] for one in group if one in remedies]) for group in groups.values()]


def _why_not(wrong: Iterable[str]) -> str:
    if (named := list(wrong)) == [OBSERVED]:
        return (
            "The audit log shows it writing a part of the status that is not its job, and no fix allows that. "
            "Find out why it does."
        )
    return f"The least change that was found would leave or raise {listing(named)}, so it is not shown."
