"""What each writer of claim status keeps and loses when the checks of 1.36 come on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from audit.engine import Audit
from audit.fixes.jobs import Job, Write, refused_from_1_36, unmet_by_design
from audit.fixes.planner import MISSING, Writes
from audit.grants import Capability
from audit.matrix import FOLDED, Holder, Standing
from audit.rules import access
from audit.wording import listing
from claims import kinds
from claims.refs import Ref


class Outlook(StrEnum):
    BREAKS = "breaks"
    UNKNOWN = "unknown"
    READY = "ready"


@dataclass
class Assessment:
    subject: Ref
    outlook: Outlook
    folded: bool = False  # Kubernetes itself, an administrator, or one that holds the right by the way
    workloads: list[Ref] = field(default_factory=list)
    drivers: list[str] = field(default_factory=list)
    loses: list[str] = field(default_factory=list)
    note: str = ""
    unused: list[str] = field(default_factory=list)


def assess(audit: Audit, writes: Writes) -> Iterator[Assessment]:
    matrix = audit.facts.matrix
    failing = {(finding.object, finding.rule.id) for finding in audit.findings if finding.rule.id in MISSING}
    undecided = {ref for rule_id, ref in audit.undecided.values() if rule_id in MISSING}
    for subject in sorted({*matrix.holders, *writes, *audit.state.told_drivers}):
        holder, seen = matrix.find(subject), writes.get(subject, ())
        if not holder or not holder.holding(Capability.CLAIM_STATUS):
            if seen and (subject.kind == "User" or not audit.state.complete(*kinds.RBAC)):
                why = "It was seen writing status, by a group, an authorizer or a past right that RBAC does not show."
                yield Assessment(subject, Outlook.UNKNOWN, note=why)
            continue
        job = Job.of(subject, matrix, seen)
        result = Assessment(subject, Outlook.READY, workloads=holder.workloads, drivers=job.drivers)
        result.loses = list(_losses(holder, job, {id for id in MISSING if (subject, id) in failing}, seen))
        if result.loses:
            result.outlook = Outlook.BREAKS
        elif doubt := _doubt(holder, audit, subject in undecided):
            result.outlook, result.note = Outlook.UNKNOWN, doubt
        else:
            by_the_way = all(p.by_wildcard for g in holder.own(Capability.CLAIM_STATUS) for p in g.paths if p.direct)
            result.folded = holder.standing in FOLDED or (by_the_way and not (seen or job.drivers or job.allocates))
            result.note = _caveat(holder, job)
        # A log that shows nobody's status writes may not record them, and it never names a group as the writer.
        can_tell = writes and not result.folded and subject.kind != "Group"
        result.unused = list(dict.fromkeys(_unused(holder, seen))) if can_tell else []
        yield result


def _second_halves(holder: Holder) -> set[str]:
    return {verb for grant in holder.holding(Capability.DEVICE_STATUS, Capability.BINDING) for verb in grant.verbs}


def _own_node_only(holder: Holder) -> bool:
    return {grant.nodes for grant in holder.holding(Capability.DEVICE_STATUS)} == {"own"}


def _losses(holder: Holder, job: Job, failing: set[str], seen: Sequence[Write]) -> Iterator[str]:
    whose = f"the device status of {listing(job.drivers)}" if job.drivers else "device status"
    if access.status_grant_incomplete.id in failing:
        what = "Allocating and reserving claims" if job.allocates else f"Writing {whose}"
        yield f"{what if job.allocates or job.drivers else 'Every write to claim status'}, by {listing(job.verbs)}."
        return
    if failing:
        yield f"Writing {whose} for claims on other nodes than its own."
    for verb, part, driver in sorted({write[1:] for write in refused_from_1_36(holder, seen)}):
        yield f"Writing {_part(part, driver)} by {verb}, as the audit log shows it doing."
    for part, driver in sorted({write[2:] for write in unmet_by_design(holder)} - {write[2:] for write in seen}):
        yield f"Writing {_part(part, driver)}, for which it has no permission."


def _part(part: str, driver: str | None) -> str:
    if part == Capability.DEVICE_STATUS:
        return "every driver's device status" if driver == "*" else f"the device status of {driver}"
    return "the allocation" if part == Capability.BINDING else "claim status"


def _doubt(holder: Holder, audit: Audit, undecided: bool) -> str:
    incomplete, own_node = map(audit.skipped.get, MISSING)
    if _second_halves(holder):
        return (
            f"It may write only for its own node, and its workloads are not known: {own_node}."
            if own_node and _own_node_only(holder)
            else ""
        )
    if holder.standing is Standing.BROAD_GROUP:
        return "Any member that writes status through this group, and has no driver or binding permission, is refused."
    if holder.standing is Standing.BUILT_IN:
        return ""
    if incomplete:
        return f"No driver or binding permission was seen, but not all of RBAC was: {incomplete}."
    return "Whether it is a driver depends on something that could not be read." if undecided else ""


def _caveat(holder: Holder, job: Job) -> str:
    if not (complete := _second_halves(holder)):
        return "It can write no part of the status from 1.36, and nothing shows that it needs to."
    if stranded := sorted(set(job.verbs) - complete):
        return f"It must write by {listing(sorted(complete))}: {listing(stranded)} will be refused."
    reached = {grant.namespace for grant in holder.holding(Capability.DEVICE_STATUS, Capability.BINDING)}
    if "*" not in reached and job.status.keys() - reached:
        return (
            "It has the second permission in fewer namespaces than its right to status. Elsewhere it will be refused."
        )
    if others := sorted({clue.driver for clue in holder.clues} - {*job.drivers}) if job.drivers else []:
        return f"Its permission is for {listing(job.drivers)}, but its workload or release points to {listing(others)}."
    if _own_node_only(holder) and job.nodes != "own":
        who = "Not only DaemonSets run under it" if job.workloads else "No workload is known to run under it"
        return f"{who}, and it may write only for claims on its own node."
    return ""


def _unused(holder: Holder, seen: Sequence[Write]) -> Iterator[str]:
    for grant in holder.own(Capability.CLAIM_STATUS, Capability.DEVICE_STATUS, Capability.BINDING):
        for verb in grant.verbs:
            used = [write for write in seen if write.verb == verb]
            if grant.capability is Capability.CLAIM_STATUS:
                yield from [] if used else [f"Writing claim status by {verb}."]
            elif used and not any(
                write.part == "unknown"
                or (write.part == grant.capability and grant.driver in (None, "*", write.driver))
                for write in used
            ):
                yield f"Writing {_part(grant.capability, grant.driver)} by {verb}."
