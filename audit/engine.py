"""Runs every rule that the source allows, and says which it could not."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from audit.facts import Confirm, ControllerMetrics, Facts, History
from audit.findings import Finding, Rule, Undecided, Violation, fingerprint
from audit.rules import RULES
from claims.kinds import Kind
from claims.refs import Ref
from claims.state import ClusterState, Coverage

_WHY_MISSING = {
    Coverage.ABSENT: "not in the input",
    Coverage.FORBIDDEN: "the cluster refused to list",
    Coverage.FAILED: "could not list",
}


@dataclass
class Audit:
    facts: Facts
    findings: list[Finding] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # rule id: reason
    undecided: dict[str, tuple[str, Ref]] = field(default_factory=dict)  # fingerprint: rule id, object

    @property
    def state(self) -> ClusterState:
        return self.facts.state

    @property
    def skipped_as_json(self) -> list[dict[str, str]]:
        return [{"rule": rule_id, "reason": reason} for rule_id, reason in self.skipped.items()]

    def clears(self, rule_id: str, finding_fingerprint: str) -> bool:
        """Whether this audit saw enough to say that a finding which it lacks is gone."""
        rule = RULES.get(rule_id)
        if not rule or rule_id in self.skipped or finding_fingerprint in self.undecided:
            return False
        return self.state.complete(*rule.needs, *rule.uses)


def run_audit(
    state: ClusterState,
    confirm: Confirm | None = None,
    history: History | None = None,
    rules: Iterable[Rule] = RULES.values(),
    metrics: ControllerMetrics | None = None,
) -> Audit:
    audit = Audit(Facts(state, confirm, history, metrics))
    for rule in rules:
        if reason := _reason_to_skip(rule, audit.facts):
            audit.skipped[rule.id] = reason
            continue
        for outcome in rule.check(audit.facts):
            if isinstance(outcome, Undecided):
                audit.undecided[fingerprint(rule.id, outcome.object)] = rule.id, outcome.object
            else:
                audit.findings.append(_finding(rule, outcome, audit.facts))
    audit.findings.sort(key=lambda finding: (-finding.severity.rank, finding.rule.id, finding.object))
    return audit


def _reason_to_skip(rule: Rule, facts: Facts) -> str:
    if rule.extra and not facts.has(rule.extra):
        return rule.extra.lacking
    state = facts.state
    missing: list[Kind] = [*rule.needs, *(kind for kind in rule.uses if state.coverage[kind].refused)]
    if all(state.coverage[kind] is Coverage.ABSENT for kind in rule.needs_one_of):
        missing += rule.needs_one_of
    return "; ".join(
        f"{why}: {', '.join(names)}"
        for coverage, why in _WHY_MISSING.items()
        if (names := [kind.name for kind in missing if state.coverage[kind] is coverage])
    )


def _finding(rule: Rule, violation: Violation, facts: Facts) -> Finding:
    roles = [role for path in violation.paths for role in (path.written_in, path.role)]
    bindings = [path.binding for path in violation.paths]
    places = (facts.state.locations.get(ref) for ref in (violation.object, *roles, *bindings))
    return Finding(
        rule=rule,
        severity=violation.severity or rule.severity,
        object=violation.object,
        message=violation.message,
        remedy=violation.remedy or rule.remedy,
        evidence=sorted(set(violation.evidence)),
        related=sorted({*violation.related, *roles, *bindings}),
        paths=violation.paths,
        location=next(filter(None, places), None),
        workload=facts.workload_of(violation.object),
    )
